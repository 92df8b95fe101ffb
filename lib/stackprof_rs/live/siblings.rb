# frozen_string_literal: true

require_relative "connection"

module StackprofRs
  module Live
    # The listening processes whose sockets are beside this one's, itself included. A server's workers are among them.
    class Siblings
      # In seconds.
      PATIENCE = 2

      # The requests in flight, each with its `pid`, and the pids that did not answer.
      attr_reader :requests, :silent

      def self.own_socket = (Native.socket_path unless Extension.portable?)

      def self.listening? = !own_socket.nil?

      def initialize
        @silent = []
        deadline = Clock.now + PATIENCE
        connections = []
        Interrupts.ensuring(-> { connections.each(&:close) }) do
          sockets.each { |pid, path| connections.push(*connect(pid, path)) }
          @requests = connections.flat_map { requests_of(_1, deadline) }
        end
      end

      private

      def sockets
        own = Siblings.own_socket or return {}
        folder, name = File.split(own)
        Dir.glob("*#{name[/-.*/]}", base: folder).to_h { [_1.to_i, File.join(folder, _1)] }
      end

      # A process that was killed leaves its socket behind. A live one hangs up if this one is slow to get the GVL back.
      def connect(pid, path)
        [Connection.open(path, pid, command: "requests")]
      rescue SystemCallError => e
        @silent << pid if e.is_a?(Errno::EPIPE)
        []
      end

      def requests_of(connection, deadline)
        connection.dump(deadline)[:requests].map { { pid: connection.pid, **_1 } }
      rescue Error
        @silent << connection.pid
        []
      end
    end
  end
end

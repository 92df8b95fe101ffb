# frozen_string_literal: true

require_relative "connection"

module StackprofRs
  module Live
    # Finds the listening processes in /proc. That shows each one's sockets and files as it sees them, so it does not
    # matter what its TMPDIR is, or whether it is in a container.
    class Processes
      LISTENING = %r{^(?:\S+ ){3}00010000 (?:\S+ +){3}(/.*stackprof_rs-sockets-\d+/(\d+-\d+)\.sock)$}
      HOW_TO_LISTEN = "The middleware, export and `stackprof-rs run` listen by themselves, unless they have " \
                      'listen: false or STACKPROF_RS_LISTEN=0. In any other program, require "stackprof_rs/listen"'

      def initialize
        @parents = Dir.children("/proc").grep(/\A\d+\z/).to_h { [_1.to_i, status(_1, "PPid")] }.compact
        @sockets_by_network = {}
      end

      def listening = @parents.keys.sort.select { sockets_of(_1).any? }

      # The nearest first.
      def ancestors(pid) = Enumerator.produce(@parents[pid]) { @parents[_1] }.take(@parents.size).take_while(&:itself)

      def title(pid) = Text.scrubbed(read("/proc/#{pid}/cmdline").to_s.tr("\0", " ").strip)

      # The process's working folder, or nil.
      def folder(pid)
        File.readlink("/proc/#{pid}/cwd")
      rescue SystemCallError
        nil
      end

      # The process itself, and with `workers` its listening descendants. Raises if none of them listens.
      def chosen(pid, workers:)
        raise Error, "there is no process #{pid}; `stackprof-rs ps` lists those that listen" unless @parents.key?(pid)

        own, below = listening.select { _1 == pid || ancestors(_1).include?(pid) }.partition { _1 == pid }
        found = workers ? own + below : own
        return found if found.any?

        raise Error, "process #{pid} is not listening. #{below.any? ? "Its workers are: add --workers" : HOW_TO_LISTEN}"
      end

      def connect(pid, **command)
        failure = Errno::ENOENT.new
        sockets_of(pid).product(["/proc/#{pid}/root", ""]).each do |path, root|
          return Connection.open("#{root}#{path}", pid, **command)
        rescue SystemCallError => e
          failure = e unless e.is_a?(Errno::ENOENT)
        end
        raise unreachable(pid, failure)
      end

      private

      def unreachable(pid, failure)
        return Error.new("cannot reach process #{pid}: #{Output.cause(failure)}") unless failure.is_a?(Errno::EACCES)

        PermissionError.new("process #{pid} belongs to another user; run this as that user, or as root")
      end

      def read(path)
        File.binread(path)
      rescue SystemCallError
        nil
      end

      # The last of its numbers.
      def status(pid, name) = read("/proc/#{pid}/status")&.[](/^#{name}:.*?(\d+)$/, 1)&.to_i

      # Ours, where it is a secret.
      def namespace(pid, kind)
        File.stat("/proc/#{pid}/ns/#{kind}").ino
      rescue SystemCallError
        pid == "self" ? 0 : namespace("self", kind)
      end

      def sockets_of(pid)
        known = @sockets_by_network[namespace(pid, "net")] ||= read("/proc/#{pid}/net/unix")&.scan(LISTENING)
        return [] if known.to_a.empty?

        name = "#{status(pid, "NStgid") || pid}-#{namespace(pid, "pid")}"
        known.filter_map { |path, own| path if own == name }.uniq
      end
    end
  end
end

# frozen_string_literal: true

require "io/wait"
require "socket"

module StackprofRs
  module Live
    # A client's side of one command to one listening process.
    class Connection
      PROTOCOL = 1
      HEAD = /\A(dump|started|profile|error) (\d{1,10})\n/
      LONGEST_HEAD = 32

      attr_reader :pid

      # The folder is opened first, because a socket's whole path may have only 107 bytes.
      def self.open(path, pid, **command)
        socket = Socket.new(:UNIX, :STREAM)
        File.open(File.dirname(path)) do |folder|
          socket.connect_nonblock(Socket.sockaddr_un("/proc/self/fd/#{folder.fileno}/#{File.basename(path)}"))
        end
        raise Errno::ECONNREFUSED unless socket.getsockopt(:SOCKET, :PEERCRED).data.unpack1("i") == pid

        socket.write("#{Native.json(Metadata.plain({ version: PROTOCOL, **command }))}\n")
        new(socket, pid)
      rescue SystemCallError
        socket&.close
        raise
      end

      def initialize(socket, pid)
        @socket = socket
        @pid = pid
        @inbox = "".b
        @has_ended = false
      end

      def to_io = @socket

      def close = @socket.close

      def ended? = @has_ended

      # This does not wait for the socket to close, because a fork of the process may have a copy of it.
      def answered? = ended? || !next_length.nil?

      # Asks for the recording to end now.
      def interrupt
        @socket.write_nonblock("\n", exception: false)
      rescue SystemCallError
        nil
      end

      # What the process is doing. Raises if it has not said by then.
      def dump(deadline)
        Native.from_json(receive(deadline)) or raise garbled
      ensure
        close
      end

      # The content of the next message.
      def receive(deadline)
        until (message = ready_message)
          raise Error, "process #{pid} ended before it had answered" if ended?
          next if @socket.wait_readable([deadline - Clock.now, 0].max)

          raise Error, "process #{pid} did not answer in time; it may be stopped, or a C call may hold its GVL"
        end
        message
      end

      # The same, or nil if it has yet to arrive.
      def ready_message
        read_what_has_come
        length = next_length
        content(@inbox.slice!(0, length)) if length
      end

      def read_what_has_come
        while (bytes = @socket.read_nonblock(1 << 16, exception: false)).is_a?(String)
          @inbox << bytes
        end
        @has_ended = bytes.nil?
      rescue SystemCallError
        @has_ended = true
      end

      private

      # Nil until the whole message is there.
      def next_length
        head = HEAD.match(@inbox.byteslice(0, LONGEST_HEAD))
        raise garbled if !head && @inbox.bytesize >= LONGEST_HEAD

        length = head && (head[0].size + head[2].to_i)
        length if length && @inbox.bytesize >= length
      end

      def content(message)
        head, _, content = message.partition("\n")
        head.start_with?("error") ? raise(Error, "cannot look into process #{pid}: #{Text.of(content)}") : content
      end

      def garbled = Error.new("process #{pid} gave an answer that this stackprof-rs does not understand")
    end
  end
end

# frozen_string_literal: true

require "socket"

# Takes any upload, in a process of its own, for as long as the block runs.
module Sink
  def self.open
    listener = TCPServer.new("127.0.0.1", 0)
    pid = fork { loop { answer(listener.accept) } }
    yield "http://127.0.0.1:#{listener.addr[1]}"
  ensure
    Process.kill("KILL", pid) && Process.wait(pid)
    listener.close
  end

  def self.answer(socket)
    socket.read(socket.gets("\r\n\r\n").to_s[/^content-length: (\d+)/i, 1].to_i)
    socket.write("HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n")
  rescue SystemCallError
    nil
  ensure
    socket.close
  end
end

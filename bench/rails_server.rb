# frozen_string_literal: true

require "socket"

# The example app under five Puma threads, in a fork.
class RailsServer
  THREADS = 5

  # In the fork: what Puma calls.
  attr_writer :app

  # `start` gets this server in the fork.
  def initialize(cpu, start)
    @socket, theirs = UNIXSocket.pair
    @pid = fork do
      @socket.close
      serve(theirs, cpu, start)
      exit!
    end
    @port = Integer(@socket.gets)
    @connections = Array.new(THREADS) { TCPSocket.new("127.0.0.1", @port) }
  end

  def start = order("start")

  def collect = order("collect")

  # The CPU seconds that it has used, and how many major collections it has had.
  def usage = order("usage")

  # Returns the clients' threads.
  def request(count)
    @connections.each_index.map { |index| Thread.new { (count / THREADS).times { get(index) } } }
  end

  def close
    [@socket, *@connections].each(&:close)
    Process.kill("KILL", @pid) && Process.wait(@pid)
  end

  private

  def order(name)
    @socket.puts(name)
    @socket.gets.split.map { Float(_1) }
  end

  def get(index)
    connection = @connections[index]
    connection.write("GET /posts HTTP/1.1\r\nHost: localhost\r\n\r\n")
    head = connection.gets("\r\n\r\n") or raise Errno::ECONNRESET
    raise head unless head.start_with?("HTTP/1.1 200")

    length = head[/^content-length: (\d+)/i, 1]
    length ? connection.read(length.to_i) : connection.gets("\r\n0\r\n\r\n")
  rescue Errno::ECONNRESET, Errno::EPIPE
    # Puma closes a connection that has been idle, or has had many requests.
    connection.close
    @connections[index] = TCPSocket.new("127.0.0.1", @port)
    retry
  end

  def serve(socket, cpu, start)
    RailsLoad.pin(cpu)
    @app = Rails.application
    puma = Puma::Server.new(->(env) { @app.call(env) }, nil, min_threads: THREADS, max_threads: THREADS)
    port = puma.add_tcp_listener("127.0.0.1", 0).addr[1]
    puma.run
    socket.puts(port)
    socket.each_line(chomp: true) do |order|
      @running = start&.call(self) if order == "start"
      GC.start if order == "collect"
      socket.puts("#{Bench.process_cpu} #{GC.stat(:major_gc_count)}")
    end
  end
end

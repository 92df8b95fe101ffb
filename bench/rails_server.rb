# frozen_string_literal: true

require "socket"

# The example app under five Puma threads, in a fork that takes orders.
class RailsServer
  THREADS = 5

  # In the fork: what Puma calls. Each switch sets it back to the app.
  attr_writer :app

  # Each start gets this server, and returns something to `stop`.
  def initialize(cpu, starts)
    @socket, theirs = UNIXSocket.pair
    @pid = fork do
      @socket.close
      serve(theirs, cpu, starts)
      exit!
    end
    @port = Integer(@socket.gets)
    @connections = Array.new(THREADS) { TCPSocket.new("127.0.0.1", @port) }
  end

  # Sends :flush, :cpu or the name of a start, and returns the CPU seconds that the server has used.
  def order(name)
    @socket.puts(name)
    Float(@socket.gets)
  end

  # Returns the clients' threads.
  def request(count)
    @connections.each_index.map { |index| Thread.new { (count / THREADS).times { get(index) } } }
  end

  def close = Process.kill("KILL", @pid) && Process.wait(@pid)

  private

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

  def serve(socket, cpu, starts)
    RailsLoad.pin(cpu)
    @app = Rails.application
    puma = Puma::Server.new(->(env) { @app.call(env) }, nil, min_threads: THREADS, max_threads: THREADS)
    port = puma.add_tcp_listener("127.0.0.1", 0).addr[1]
    puma.run
    socket.puts(port)
    socket.each_line(chomp: true) do |order|
      obey(order.to_sym, starts)
      socket.puts(Bench.process_cpu)
    end
  end

  def obey(order, starts)
    return @running.flush if order == :flush
    return unless starts.key?(order)

    @app = Rails.application
    @running&.stop
    @running = starts[order]&.call(self)
  end
end

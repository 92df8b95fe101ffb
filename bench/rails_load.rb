# frozen_string_literal: true

require "net/http"

# The example app under Puma, with a client in another process. One server alternates short bursts with and without the
# profiler, because two servers differ by more than the effect.
class RailsLoad
  PAIRS = Integer(ENV.fetch("PAIRS", 600))
  CLIENTS = 5
  PATHS = %w[/posts /posts].freeze

  # Yields unless this Ruby lacks a gem.
  def self.if_possible
    missing = %w[railties activerecord sqlite3 puma].select { |name| Gem::Specification.find_all_by_name(name).empty? }
    missing.empty? ? yield : puts("  not measured: this Ruby lacks #{missing.join(", ")}")
  end

  def self.print_row(name, (mean, margin)) = puts(format("  %-14s %10.3f %%  (95%% margin %.3f)", name, mean, margin))

  # What Puma calls, which a benchmark may replace.
  attr_writer :app

  def initialize
    require_relative "../examples/rails_app/config/environment"
    require "puma"
    require "puma/server"
    @app = Rails.application
    server = Puma::Server.new(->(env) { @app.call(env) }, nil, min_threads: 5, max_threads: 5)
    start_client(server.add_tcp_listener("127.0.0.1", 0).addr[1])
    server.run
    20.times { burst }
  end

  # The percentage that the profiler adds, and the 95% margin of that. The outer tenths are noise, and are left out.
  def overhead(profiler)
    ratios = Array.new(PAIRS) do |pair|
      order = pair.even? ? %i[on off] : %i[off on]
      cpu = order.to_h { |mode| [mode, mode == :on ? profiler.during(99) { steady_burst }.first : steady_burst] }
      100 * ((cpu[:on] / cpu[:off]) - 1)
    end
    trimmed_mean(ratios.sort)
  end

  def serve_for(seconds)
    finish = Bench.clock + seconds
    burst while Bench.clock < finish
  end

  private

  def trimmed_mean(sorted)
    cut = sorted.size / 10
    kept = sorted[cut...-cut]
    mean = kept.sum / kept.size
    variance = sorted.sum { |ratio| (ratio.clamp(kept.first, kept.last) - mean)**2 } / (sorted.size - 1)
    [mean, 1.96 * Math.sqrt(variance * sorted.size) / kept.size]
  end

  # The first burst takes what is paid once for a start: a new thread, and empty tables.
  def steady_burst
    GC.start(full_mark: false)
    burst
    burst
  end

  def burst
    cpu = Bench.process_cpu
    @orders.puts
    @replies.gets or raise "the client failed"
    Bench.process_cpu - cpu
  end

  def start_client(port)
    orders, @orders = IO.pipe
    @replies, replies = IO.pipe
    Process.detach(fork do
      @orders.close
      replies.puts(Array.new(CLIENTS) { Thread.new { request_all(port) } }.each(&:join).size) while orders.gets
    end)
    replies.close
  end

  def request_all(port) = Net::HTTP.start("127.0.0.1", port, nil) { |http| PATHS.each { |path| http.get(path).value } }
end

# frozen_string_literal: true

require "net/http"

# The example app under Puma, with a client in another process. One server alternates short bursts with and without the
# profiler, because two servers differ by more than the effect.
class RailsLoad
  PAIRS = Integer(ENV.fetch("PAIRS", 600))
  CLIENTS = 5
  PATHS = %w[/posts /posts].freeze

  # What stays on in production.
  ALWAYS_ON = Bench::Profiler.new(
    start: ->(hz) { StackprofRs::StackRecorder.new.start(frequency: hz) }, stop: :stop.to_proc
  )

  def initialize
    require_relative "../../examples/rails_app/config/environment"
    require "puma"
    require "puma/server"
    server = Puma::Server.new(Rails.application, nil, min_threads: 5, max_threads: 5)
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
    @orders.close
    trimmed_mean(ratios.sort)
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

Bench.define("rails") do
  puts "", "CPU added per request: the example app's /posts, 5 Puma threads, 99 Hz"
  missing = %w[railties activerecord sqlite3 puma].select { |name| Gem::Specification.find_all_by_name(name).empty? }
  next puts("  not measured: this Ruby lacks #{missing.join(", ")}") if missing.any?

  added = installed.to_h do |name|
    chosen = RailsLoad::ALWAYS_ON if name == :stackprof_rs
    [name, isolated(name) { |profiler| RailsLoad.new.overhead(chosen || profiler) }]
  end
  added.each { |name, (mean, margin)| puts format("  %-14s %10.3f %%  (95%% margin %.3f)", name, mean, margin) }
  target("%", added[:stackprof_rs].first, 1)
end

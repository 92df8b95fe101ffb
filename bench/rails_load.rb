# frozen_string_literal: true

require_relative "rails_server"

# Measures what a profiler adds to the example app's /posts, to a fraction of a percent.
#
# A machine's speed drifts by more than that within a second, and two processes differ by more too. So two servers share
# one CPU and serve the same requests at the same time, one with the profiler. Then they swap, and both errors cancel.
class RailsLoad
  PAIRS = Integer(ENV.fetch("PAIRS", 20))
  # These take what is paid once for a start: new threads and timers, and empty tables.
  WARM_UP = 25
  MEASURED = 100
  FLUSH_SECONDS = 14

  class << self
    # Yields unless this Ruby lacks a gem.
    def if_possible
      missing = %w[railties activerecord sqlite3 puma].select { Gem::Specification.find_all_by_name(_1).empty? }
      missing.empty? ? yield : puts("", "Rails is not measured: this Ruby lacks #{missing.join(", ")}")
    end

    # The block runs in a fork that has loaded the named profiler. RailsServer describes `start` and `control`.
    def open(name, start, control: nil)
      Bench.isolated(name) do
        load = new(on: start, off: control)
        yield load
      ensure
        load&.close
      end
    end

    def cpus = File.read("/proc/self/status")[/^Cpus_allowed_list:(.*)/, 1].scan(/\d+/)

    def pin(cpu) = system("taskset", "-apc", cpu, Process.pid.to_s, out: File::NULL, exception: true)
  end

  def initialize(starts)
    require_relative "../examples/rails_app/config/environment"
    require "puma"
    require "puma/server"
    ActiveRecord::Base.connection_pool.disconnect!
    @servers = Array.new(2) { RailsServer.new(RailsLoad.cpus.last, starts) }
    RailsLoad.pin(RailsLoad.cpus.first)
    serve(@servers, 200)
  end

  # The percentage that the profiler adds, and the 95% margin of that. The outer tenths are noise, and are left out.
  def overhead
    added = Array.new(PAIRS) { 100 * (Math.sqrt(cost_ratio(*@servers) * cost_ratio(*@servers.reverse)) - 1) }
    trimmed_mean(added.sort)
  end

  # What is done every 15 seconds, as a percentage of a busy server's CPU time.
  def share_of_flushing
    server = @servers.first
    began = server.order(:on)
    finish = Bench.clock + FLUSH_SECONDS
    serve([server], WARM_UP) while Bench.clock < finish
    served = server.order(:cpu)
    100 * (server.order(:flush) - served) / (served - began)
  end

  def close = @servers.each(&:close)

  private

  def cost_ratio(profiled, plain)
    profiled.order(:on)
    plain.order(:off)
    serve(@servers, WARM_UP)
    before = [profiled, plain].map { _1.order(:cpu) }
    serve(@servers, MEASURED)
    (profiled.order(:cpu) - before.first) / (plain.order(:cpu) - before.last)
  end

  def serve(servers, count) = servers.flat_map { _1.request(count) }.each(&:join)

  def trimmed_mean(sorted)
    cut = sorted.size / 10
    kept = sorted[cut...(sorted.size - cut)]
    mean = kept.sum / kept.size
    variance = sorted.sum { |ratio| (ratio.clamp(kept.first, kept.last) - mean)**2 } / (sorted.size - 1)
    [mean, 1.96 * Math.sqrt(variance * sorted.size) / kept.size]
  end
end

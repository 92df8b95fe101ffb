# frozen_string_literal: true

require_relative "rails_server"

# Measures what a profiler adds to the example app's /posts, to a fraction of a percent.
#
# A machine's speed drifts by more than that within a second, and two processes differ by more too. So two servers share
# one CPU and serve the same requests at the same time: first both bare, which gives their own difference, and then one
# with the profiler. Each pair is new, because a profiler's hooks cannot be taken out again.
class RailsLoad
  PAIRS = Integer(ENV.fetch("PAIRS", 10))
  # Long enough for the work that is done every 10 or 15 seconds.
  TURN_SECONDS = Float(ENV.fetch("TURN_SECONDS", 16))
  # Requests: for the JIT, and then for what is paid once for a fork or a start.
  WARM_UP = 1500
  BATCH = 100

  class << self
    # Yields unless this Ruby lacks a gem.
    def if_possible
      missing = %w[railties activerecord sqlite3 puma].select { Gem::Specification.find_all_by_name(_1).empty? }
      missing.empty? ? yield : puts("", "Rails is not measured: this Ruby lacks #{missing.join(", ")}")
    end

    # The percentage of CPU time that `start` adds to `control`, and the 95% margin of that. Each gets a RailsServer,
    # in a fork that has loaded the named profiler.
    def overhead(name, start, control: nil) = Bench.isolated(name) { new(start, control).overhead }

    def cpus = File.read("/proc/self/status")[/^Cpus_allowed_list:(.*)/, 1].scan(/\d+/)

    def pin(cpu) = system("taskset", "-apc", cpu, Process.pid.to_s, out: File::NULL, exception: true)
  end

  def initialize(start, control)
    require_relative "../examples/rails_app/config/environment"
    require "puma"
    require "puma/server"
    @starts = [start, control]
    @cpus = RailsLoad.cpus
    warm_up
    RailsLoad.pin(@cpus.first)
  end

  def overhead = trimmed_mean(Array.new(PAIRS) { |pair| 100 * (cost_ratio(pair.odd?) - 1) }.sort)

  private

  def warm_up
    client = Rack::MockRequest.new(Rails.application)
    WARM_UP.times { client.get("/posts", "HTTP_HOST" => "localhost") }
    ActiveRecord::Base.connection_pool.disconnect!
    GC.start
  end

  # The two take turns at being forked first.
  def cost_ratio(reversed)
    servers = (reversed ? @starts.reverse : @starts).map { RailsServer.new(@cpus.last, _1) }
    servers.reverse! if reversed
    bare = ratio_in_turn(servers, TURN_SECONDS / 2)
    servers.each(&:start)
    ratio_in_turn(servers, TURN_SECONDS) / bare
  ensure
    servers&.each(&:close)
  end

  def ratio_in_turn(servers, seconds)
    2.times { serve(servers) }
    finish = Bench.clock + seconds
    batches = []
    batches.concat(batches_between_collections(servers)) while Bench.clock < finish
    profiled, plain = batches.transpose.map { _1.sum(&:first) }
    profiled / plain
  end

  # A major collection costs a tenth of a batch, and makes its server 3% faster for a while. That would never average
  # out, so both servers have theirs at the same time, between batches. A batch that has one all the same is left out.
  def batches_between_collections(servers)
    servers.each(&:collect)
    Array.new(4) { usage_in_batch(servers, _1.odd?) }.select { |usage| usage.all? { _1.last.zero? } }
  end

  def usage_in_batch(servers, reversed)
    before = servers.map(&:usage)
    serve(reversed ? servers.reverse : servers)
    servers.zip(before).map { |server, earlier| server.usage.zip(earlier).map { |now, was| now - was } }
  end

  def serve(servers) = servers.flat_map { _1.request(BATCH) }.each(&:join)

  # The outer tenths are noise, and are left out.
  def trimmed_mean(sorted)
    cut = sorted.size / 10
    kept = sorted[cut...(sorted.size - cut)]
    mean = kept.sum / kept.size
    variance = sorted.sum { |ratio| (ratio.clamp(kept.first, kept.last) - mean)**2 } / (sorted.size - 1)
    [mean, 1.96 * Math.sqrt(variance * sorted.size) / kept.size]
  end
end

# frozen_string_literal: true

# A loop reads the clock as fast as it can, and counts as its own only the steps that nothing interrupted. The rest of
# the process's CPU time, in every thread, is overhead. This resolves costs far below the noise in a loop's speed.
module Overhead
  INTERRUPTED_NS = 1000

  def self.during(seconds)
    cpu = Bench.process_cpu
    own_ns = uninterrupted_ns((seconds * 1e9).to_i)
    Bench.process_cpu - cpu - (own_ns / 1e9)
  end

  def self.uninterrupted_ns(duration_ns)
    own = 0
    last = Process.clock_gettime(Process::CLOCK_MONOTONIC, :nanosecond)
    finish = last + duration_ns
    while last < finish
      now = Process.clock_gettime(Process::CLOCK_MONOTONIC, :nanosecond)
      own += now - last if now - last < INTERRUPTED_NS
      last = now
    end
    own
  end

  def self.microseconds_a_sample(profiler)
    Bench.at_depth(200) do
      unprofiled = during(0.5)
      profiled, result = profiler.during(997) { during(1.0) }
      1e6 * (profiled - (2 * unprofiled)) / profiler.samples.call(result)
    end
  end
end

Bench.define("sample_cost") do
  costs = interleaved(9, installed_and_floor) { |profiler| Overhead.microseconds_a_sample(profiler) }
  medians = report("Process CPU per sample at depth 200, 997 Hz", "us", costs)
  target_beside(:vernier, medians, 0.7)
  target_beside(:stackprof, medians, 0.9)
  target_beside(:floor, medians, 1.2)
end

Bench.define("idle_threads") do
  costs = interleaved(5) do |profiler|
    alone, crowded = [0, 50].map do |threads|
      Array.new(threads) { Thread.new { sleep } }.each { |thread| Thread.pass until thread.stop? }
      profiler.during(997) do
        sleep 0.1
        cpu = process_cpu
        sleep 1
        process_cpu - cpu
      end.first
    end
    100 * (crowded - alone)
  end
  medians = report("CPU that 50 idle threads add at 997 Hz", "% of a core", costs)
  target("% of a core", medians[:stackprof_rs], 0.01)
end

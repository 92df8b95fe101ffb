# frozen_string_literal: true

require "stringio"

$LOAD_PATH.unshift(File.expand_path("../lib", __dir__))

# What the benchmarks share. This process loads no profiler: each measurement runs in a fork with only its own.
module Bench
  # Each profiler as the same four calls. Peers run in the mode that samples wall time, as ours does.
  Profiler = Struct.new(:feature, :start, :stop, :samples, :serialize, keyword_init: true) do
    def during(frequency)
      handle = start.call(frequency)
      [yield, stop.call(handle)]
    end
  end

  PROFILERS = {
    none: Profiler.new(feature: "rbconfig", start: ->(_) {}, stop: ->(_) {}),
    stackprof_rs: Profiler.new(
      feature: "stackprof_rs", start: ->(hz) { StackprofRs.start(frequency: hz) }, stop: :stop.to_proc,
      samples: ->(profile) { profile.stats[:samples] }, serialize: :to_pprof.to_proc
    ),
    stackprof: Profiler.new(
      feature: "stackprof", start: ->(hz) { StackProf.start(mode: :wall, interval: 1_000_000 / hz, raw: true) },
      stop: ->(_) { StackProf.stop && StackProf.results }, samples: ->(results) { results[:samples] },
      serialize: ->(results) { Marshal.dump(results) }
    ),
    vernier: Profiler.new(
      feature: "vernier", start: ->(hz) { Vernier::Collector.new(:wall, interval: 1_000_000 / hz).tap(&:start) },
      stop: :stop.to_proc, samples: ->(result) { result.threads.sum { |_, thread| thread[:weights].sum } },
      serialize: ->(result) { result.to_gecko(gzip: true) }
    )
  }.freeze

  BENCHMARKS = {} # rubocop:disable Style/MutableConstant

  class << self
    def define(name, &body)
      BENCHMARKS[name] = body
    end

    # Ours, and the peers that can be required.
    def installed
      @installed ||= (PROFILERS.keys - [:none]).select do |name|
        isolated(:none) do
          require PROFILERS[name].feature
        rescue LoadError
          false
        end
      end
    end

    def isolated(name)
      reader, writer = IO.pipe
      pid = fork do
        require PROFILERS[name].feature
        writer.write(Marshal.dump(yield(PROFILERS[name])))
      end
      writer.close
      bytes = reader.read
      raise "the measurement of #{name} failed" unless Process.wait2(pid).last.success?

      Marshal.load(bytes) # rubocop:disable Security/MarshalLoad
    ensure
      reader.close
    end

    # Measures the profilers in turn, `rounds` times over, so that the machine's moods touch all alike.
    def interleaved(rounds, names = installed, &measure)
      results = Array.new(rounds) { names.to_h { |name| [name, isolated(name, &measure)] } }
      names.to_h { |name| [name, results.map { |round| round[name] }] }
    end

    def median(values) = values.sort[values.size / 2]

    def clock(id = Process::CLOCK_MONOTONIC) = Process.clock_gettime(id)

    def process_cpu = clock(Process::CLOCK_PROCESS_CPUTIME_ID)

    def seconds
      began = clock
      yield
      clock - began
    end

    def at_depth(depth, &) = depth.zero? ? yield : at_depth(depth - 1, &)

    def memory_kib(field) = File.read("/proc/self/status")[/^#{field}:\s+(\d+)/, 1].to_i

    def report(title, unit, figures)
      puts "", title
      figures.each do |name, values|
        spread = values.size > 1 ? format("  (%.3f to %.3f)", *values.minmax) : ""
        puts format("  %-14s %10.3f %s%s", name, median(values), unit, spread)
      end
      figures.transform_values { |values| median(values) }
    end

    def target(text, value, limit)
      return puts("  target: #{text} at most #{limit}: not measured, the peer is not installed") unless value

      puts format("  target: %s at most %s: %.3f, %s", text, limit, value, value <= limit ? "met" : "MISSED")
    end

    def target_beside(peer, medians, limit)
      target("times #{peer}'s", medians[peer] && (medians[:stackprof_rs] / medians[peer]), limit)
    end
  end
end

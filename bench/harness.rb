# frozen_string_literal: true

require "stringio"
require_relative "../spec/support/c_extension"
require_relative "results"

$LOAD_PATH.unshift(File.expand_path("../lib", __dir__))

# What the benchmarks share. This process loads no profiler: each measurement runs in a fork with only its own.
module Bench
  # Each profiler as the same four calls. stackprof's :wall mode samples only the thread that started it, which is
  # enough for one thread. A server needs its :cpu mode.
  Profiler = Struct.new(:feature, :start, :stop, :samples, :serialize, keyword_init: true) do
    def during(frequency)
      handle = start.call(frequency)
      [yield, stop.call(handle)]
    end
  end

  PROFILERS = {
    none: Profiler.new(feature: "rbconfig", start: ->(_) {}, stop: ->(_) {}),
    floor: Profiler.new(feature: CExtension.build(File.join(__dir__, "floor.c"), "-O2"), samples: :itself.to_proc,
                        start: ->(hz) { Floor.start(hz) }, stop: ->(_) { Floor.stop }),
    stackprof_rs: Profiler.new(
      feature: "stackprof_rs", start: ->(hz) { StackprofRs.start(frequency: hz) }, stop: :stop.to_proc,
      samples: ->(profile) { profile.stats[:samples] }, serialize: :to_pprof.to_proc
    ),
    stackprof: Profiler.new(
      feature: "stackprof", start: ->(hz) { StackProf.start(mode: :wall, interval: 1_000_000 / hz, raw: true) },
      stop: ->(_) { StackProf.stop && StackProf.results }, samples: ->(results) { results[:samples] },
      serialize: ->(results) { Marshal.dump(results) }
    ),
    stackprof_cpu: Profiler.new(
      feature: "stackprof", start: ->(hz) { StackProf.start(mode: :cpu, interval: 1_000_000 / hz, raw: true) }
    ),
    vernier: Profiler.new(
      feature: "vernier", start: ->(hz) { Vernier::Collector.new(:wall, interval: 1_000_000 / hz).tap(&:start) },
      stop: :stop.to_proc, samples: ->(result) { result.threads.sum { |_, thread| thread[:weights].sum } },
      serialize: ->(result) { result.to_gecko(gzip: true) }
    )
  }.freeze

  RESULTS = Results.new
  BENCHMARKS = {} # rubocop:disable Style/MutableConstant

  class << self
    def define(name, &body)
      BENCHMARKS[name] = body
    end

    # Ours, and the peers that can be required.
    def installed
      @installed ||= (PROFILERS.keys - %i[none floor stackprof_cpu]).select do |name|
        isolated(:none) do
          require PROFILERS[name].feature
        rescue LoadError
          false
        end
      end
    end

    def installed_and_floor = [*installed, :floor]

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

    # Prints each name's values, and returns their medians. The targets that follow are about these.
    def report(title, unit, figures)
      RESULTS.add(title, unit, figures.transform_values { |values| Results.median_with_range(values) })
      figures.transform_values { |values| median(values) }
    end

    # The same for means, each with its 95% margin.
    def report_means(title, unit, figures)
      RESULTS.add(title, unit, figures.transform_values { |mean, margin| Results.mean_with_margin(mean, margin) })
      figures.transform_values(&:first)
    end

    def target(...) = RESULTS.target(...)

    def target_beside(peer, medians, limit)
      target("times #{peer}'s", medians[peer] && (medians[:stackprof_rs] / medians[peer]), limit)
    end
  end
end

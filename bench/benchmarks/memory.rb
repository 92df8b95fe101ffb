# frozen_string_literal: true

require_relative "../rails_load"

# Work that allocates, and each profiler's way of watching it.
module Allocation
  First = Class.new
  Second = Class.new
  PEERS = {
    stackprof: ->(interval, &work) { StackProf.run(mode: :object, interval:, &work) },
    vernier: ->(interval, &work) { Vernier.profile(interval: 10_000, allocation_interval: interval, &work) }
  }.freeze
  # Each makes objects of First and others. The number is First's true share.
  PATTERNS = {
    "3 and 2 in turn" => [60, -> { [First, First, First, Second, Second].cycle(1000, &:new) }],
    "6,000 and 4,000" => [60, -> { make(First, 6000) && make(Second, 4000) }],
    "short, 100 to 1" => [50, -> { make(First, 5000) && make(Second, 5000, 400) }],
    "long, 100 to 1" => [50, -> { make(First, 100_000) && make(Second, 100_000, 400) }],
    "short, 25 to 1" => [50, -> { make(First, 5000) && make(Second, 5000, 100) }],
    "short, 4 to 1" => [50, -> { make(First, 2000) && make(Second, 2000, 20) }],
    "String#split" => [50, -> { make(First, 1002) && ("word " * 1000).split }]
  }.freeze

  class << self
    def make(kind, count, pause = 0)
      count.times do
        kind.new
        paused = 0
        paused += 1 while paused < pause
      end
    end

    def cpu_ms
      began = Bench.process_cpu
      yield
      1000 * (Bench.process_cpu - began)
    end

    def loop_cpu(count)
      began = Bench.process_cpu
      made = 0
      made += 1 while made < count && Object.new
      Bench.process_cpu - began
    end

    # Nanoseconds an object, bare and under the profiler that the block starts. The first objects are not timed.
    def costs(rounds, count)
      Array.new(rounds) do
        bare = loop_cpu(count)
        watched = nil
        yield(proc { watched = loop_cpu(count / 8) && loop_cpu(count) })
        [bare, watched].map { |cpu| 1e9 * cpu / count }
      end
    end

    def ours(options, rounds, count)
      Bench.isolated(:stackprof_rs) do
        Bench.at_depth(20) { costs(rounds, count) { StackprofRs.profile(frequency: 99, **options, &_1) } }
      end
    end

    def peers(interval, rounds, count)
      PEERS.slice(*Bench.installed).to_h do |name, run|
        [name, Bench.isolated(name) { Bench.at_depth(20) { costs(rounds, count) { run.call(interval, &_1) } } }]
      end
    end

    # The errors of First's share, in points, and of the total, in percent.
    def errors(share, work)
      before = GC.stat(:total_allocated_objects)
      finish = Bench.process_cpu + 3
      profile = StackprofRs.profile(allocations: true, frequency: 99) { work.call while Bench.process_cpu < finish }
      total = profile.total(:alloc_objects)
      first = profile.filter(labels: { allocation_class: First.name }).total(:alloc_objects)
      [(100.0 * first / total) - share, 100.0 * (total.fdiv(GC.stat(:total_allocated_objects) - before) - 1)]
    end

    # A recording starts with the hook on, so the garbage made here brings it to the state in which it goes on.
    def recorder(**options) = ->(_) { StackprofRs::StackRecorder.new.start(**options).tap { make(First, 150_000) } }

    def if_possible
      obstacle = Bench.isolated(:stackprof_rs) { StackprofRs.unavailable[:allocations] }
      obstacle ? puts("", "Memory is not measured: #{obstacle}") : yield
    end
  end
end

Bench.define("allocations") do
  Allocation.if_possible do
    sampled = { stackprof_rs: Allocation.ours({ allocations: true }, 41, 2_000_000),
                "with heap:": Allocation.ours({ heap: true }, 7, 1_000_000), **Allocation.peers(10_000, 7, 1_000_000) }
    ratios = sampled.transform_values { |rounds| rounds.map { |bare, watched| watched / bare } }
    target("times", report("A pure allocation loop, sampled: CPU time", "times", ratios)[:stackprof_rs], 1.05)

    exact = { stackprof_rs: Allocation.ours({ allocations: :exact }, 7, 200_000), **Allocation.peers(1, 7, 200_000) }
    added = exact.transform_values { |rounds| rounds.map { |bare, watched| watched - bare } }
    target_beside(:vernier, report("Every object recorded, 30 frames deep: CPU time added", "ns", added), 0.75)
  end
end

Bench.define("allocation_accuracy") do
  Allocation.if_possible do
    errors = Allocation::PATTERNS.transform_values { |pattern| isolated(:stackprof_rs) { Allocation.errors(*pattern) } }
    shares = report("Allocations over 3 s: error of a share", "points", errors.transform_values { _1.take(1) })
    target("points", shares.values.map(&:abs).max, 3)
    target("% in the total", errors.values.map { _1.last.abs }.max, 2)
  end
end

Bench.define("heap") do
  Allocation.if_possible do
    limit = 64 << 20
    grown = [{}, { heap: true }, { heap: true, allocations: :exact }].map do |options|
      isolated(:stackprof_rs) do
        profile = StackprofRs.profile(max_memory: limit, **options) { Array.new(10_000_000) { Allocation::First.new } }
        [memory_kib("VmHWM") / 1024.0, profile.total(:inuse_objects)]
      end
    end
    rows = %w[sampled exact].zip(grown.drop(1)).to_h
    report("Ten million live objects: found", "million", rows.transform_values { [_1.last / 1e6] })
    peaks = report("Peak memory added, with max_memory: 64 MiB", "MiB", rows.transform_values { [_1[0] - grown[0][0]] })
    target("MiB", peaks.values.max, limit >> 20)
  end
end

{ "rails_allocations" => [:allocations, 1], "rails_heap" => [:heap, 10] }.each do |name, (option, most)|
  Bench.define(name) do
    RailsLoad.if_possible do
      Allocation.if_possible do
        control = Allocation.recorder
        added = { stackprof_rs: RailsLoad.overhead(:none, Allocation.recorder(option => true), control:) }
        empty_hook = ->(server) { control.call(server).tap { Floor.hook_allocations } }
        added[:floor] = RailsLoad.overhead(:floor, empty_hook, control:) if option == :heap
        means = report_means("Rails: CPU that #{option}: true adds to a recorder of time", "%", added)
        target("%", means[:stackprof_rs], most)
      end
    end
  end
end

Bench.define("heap_census") do
  Allocation.if_possible do
    pauses = isolated(:stackprof_rs) do
      recorder = StackprofRs::StackRecorder.new(heap_samples_enabled: true).start
      kept = Array.new(250_000) { [Allocation::First.new, +"text", { kept: true }] }
      steps = { "GC.start": -> { GC.start || kept }, stackprof_rs: -> { recorder.clear } }
      steps.transform_values { |step| Array.new(9) { Allocation.cpu_ms(&step) } }
    end
    report("Measuring a heap of a million objects, beside a full collection", "ms", pauses)
  end
end

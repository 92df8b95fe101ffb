# frozen_string_literal: true

require_relative "interrupting"
require_relative "tracked_entry_points"

# Each way into the gem that starts or changes something, with the check that an interrupt has left none of it behind.
module EntryPoints
  extend Work
  extend TrackedEntryPoints

  class << self
    def try(name, kinds)
      Profiler.logger = Struct.new(:lines) { def error(line) = lines << line }.new([])
      require "stackprof_rs/export/exporter"
      interrupting = send(name)
      results = kinds.map { |kind| interrupting.try(kind) }
      { lines: results.map(&:first).min, faults: results.flat_map(&:last),
        logged: Profiler.logger.lines.grep_v(/export has stopped/).uniq }
    end

    private

    def running
      files = Dir.glob("**/.stackprof_rs*")
      threads = Thread.list.select { _1.name&.start_with?("stackprof_rs") && !_1.join(5) }
      samplers = Dir["/proc/self/task/*/comm"].select { File.read(_1) == "stackprof_rs\n" rescue false } # rubocop:disable Style/RescueModifier
      left = [*files, *threads, *Profiler.stop,
              *("the sampler" if samplers.any? && kernel_resources[:samplers].positive?)]
      left.inspect if left.any?
    end

    def locals = Thread.current.keys.grep(/\Astackprof_rs_(labels|unit|span_token)/).find { Thread.current[_1] }

    # For what starts something that the caller stops.
    def started(start)
      handle = nil
      Interrupting.new(left_behind: -> { handle&.stop.then { running.tap { handle = nil } } }) { handle = start.call }
    end

    # An interrupt may come before the stop has begun. Stopping again must then finish the job.
    def stopped(start)
      handle = nil
      Interrupting.new(setup: -> { handle = start.call }, left_behind: lambda {
                                                                         handle.stop.then do
                                                                           running
                                                                         end
                                                                       }) { handle.stop }
    end

    def whole(&operation) = Interrupting.new(left_behind: -> { locals || running }, &operation)

    def labels = whole { Profiler.with_labels(a: "b", c: 1.5) { Profiler.with_labels(a: nil) { 1 } } }
    def profile = whole { Profiler.profile(out: "p.pb.gz") { Profiler.span("a", b: 1.5) { 1 } } }
    def start = started(-> { Profiler.start(out: "p.pb.gz") })
    def stop = stopped(-> { Profiler.start })
    def recorder = whole { Profiler::StackRecorder.new.tap { _1.record { 1 } }.serialize }
    def recorder_start = started(-> { Profiler::StackRecorder.new.start })
    def collector = whole { Profiler.collector { 1 } }
    def watch_start = started(-> { Profiler.watch { nil } })
    def watch_stop = stopped(-> { Profiler.watch { nil } })
    def export_start = started(-> { Profiler.continuous(to: "export") })
    def export_stop = stopped(-> { Profiler.continuous(to: "export") })

    def tracer
      traced = -> { "it is still traced" unless File.read("/proc/thread-self/status")[/^TracerPid:\s+0$/] }
      Interrupting.new(left_behind: traced) { Profiler.tracer { 1 } }
    end

    def stackprof
      require "stackprof_rs/stackprof"
      Interrupting.new(left_behind: -> { StackProf.running? ? "it runs" : running }) { StackProf.run { 1 } }
    end

    def measure
      names = []
      watch = Profiler.watch(slower_than: 0) { names << _1.name }
      follows = -> { "the next call is missed" unless watch.measure("next") { names.clear }.last == "next" }
      Interrupting.new(left_behind: follows) { watch.measure("first", a: "b") { 1 } }
    end
  end
end

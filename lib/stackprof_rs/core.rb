# frozen_string_literal: true

# Everything is loaded now, because `require` does not work in a trap handler. Nothing here may require a default gem
# such as json: `stackprof-rs run` loads this before the app's bundle has chosen their versions.
require_relative "version"
require_relative "runtime/errors"
require_relative "runtime/extension"
require_relative "runtime/clock"
require_relative "runtime/interrupts"
require_relative "runtime/log"
require_relative "runtime/text"
require_relative "runtime/traps"
require_relative "runtime/capabilities"
require_relative "config/schema"
require_relative "profile/formats"
require_relative "profile/output"
require_relative "profile/profile"
require_relative "recording/labels"
require_relative "recording/metadata"
require_relative "recording/options"
require_relative "recording/session"
require_relative "recording/recording"
require_relative "recording/stack_recorder"
require_relative "counters/collector"
require_relative "syscalls/tracer"
require_relative "syscalls/syscall_spans"
require_relative "syscalls/injector"
require_relative "slow_calls/watcher"
require_relative "slow_calls/capture"
require_relative "slow_calls/watch"
require_relative "live/listener"

# A sampling profiler. See the README.
module StackprofRs
  autoload :Middleware, File.join(__dir__, "middleware")
  autoload :JobMiddleware, File.join(__dir__, "job_middleware")
  autoload :Exporter, File.join(__dir__, "export/exporter")

  class << self
    # Profiles the block. The Profile's `value` is the block's.
    def profile(**options, &)
      raise ArgumentError, "profile needs a block; without one, use start and stop" unless block_given?

      Session.new(Options.new(options)).around(&)
    end

    def start(**options) = Session.new(Options.new(options)).start_listed

    # Stops the newest recording from `start` that is still running. Returns its Profile, or nil if there is none.
    def stop = Session.stop_newest

    # Labels the calling fiber's samples during the block. A nil value hides an outer label.
    def with_labels(labels = {}, **more, &block)
      raise ArgumentError, "with_labels needs a block" unless block_given?

      Labels.during(Labels.merge(Labels.current, labels, more), &block)
    end

    # Puts the block on the calling thread's timeline.
    def span(kind, **attributes)
      raise ArgumentError, "span needs a block" unless block_given?

      start_ns = Native.monotonic_ns
      begin
        yield
      ensure
        if Native.wants_spans?
          end_ns = Native.monotonic_ns
          Native.add_span(Text.of(kind), start_ns, end_ns, Text.pairs(attributes).compact)
        end
      end
    end

    # Gives the block a Capture of each call to a matching method that takes longer than `slower_than:` seconds.
    def watch(...) = Watch.new(...)

    # Samples this process and its forks until they exit, and stores a profile every few seconds. Returns an Exporter.
    def continuous(**options) = Exporter.new(options)

    # Lets `stackprof-rs ps`, `dump`, `top` and `attach` reach this process and its forks. Returns a Listener.
    def listen = Listener.new

    # Counts what the block costs the calling thread. The Counter's `value` is the block's.
    def collector(measure_overhead: true, events: [], &block)
      raise ArgumentError, "collector needs a block; without one, use Collector.start" unless block_given?

      Collector.send(:around, measure_overhead, events, &block)
    end

    # Records the block's system calls and signals. `timeout` bounds attaching, not the block.
    def tracer(timeout = Tracer::TIMEOUT, threads: :current, **limits, &block)
      raise ArgumentError, "tracer needs a block" unless block

      Trace.new(*Tracer.new(timeout, threads).around(limits: Tracer.limits(false, **limits), &block))
    end

    # Chrome trace JSON, from a Trace or any list of its events.
    def to_tef(events) = ChromeEvents.of(events)

    def injector = Injector.new

    # Whether each feature works here.
    def capabilities = Capabilities.obstacles.transform_values(&:nil?)

    # Why the others do not.
    def unavailable = Capabilities.obstacles.compact

    def logger = Log.logger

    # Receives the failures that cannot be raised. With nil they go to standard error.
    def logger=(logger)
      Log.logger = logger
    end
  end
end

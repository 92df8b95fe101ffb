# frozen_string_literal: true

require_relative "../core"
require_relative "../runtime/background"
require_relative "directory"
require_relative "governor"
require_relative "lifecycle"
require_relative "outbox"
require_relative "settings"
require_relative "span_labels"

# Gains its Exporter here.
module StackprofRs
  # Continuous profiling, from `StackprofRs.continuous`. Background ends a window every few seconds, and the Outbox's
  # thread delivers it, so that a slow destination delays neither the app nor the next window.
  class Exporter
    LONGEST_WAIT = 2
    private_constant :LONGEST_WAIT

    def initialize(options)
      @settings = Export::Settings.new(options)
      @destination = @settings.url ? pyroscope : Export::Directory.new(@settings)
      @running = false
      @frequency = @left_behind = @listener = nil
      return if Watcher.disabled?

      @destination.check
      @recorder = StackRecorder.new(**@settings.types)
      Interrupts.undoing(-> { stop(timeout: 0) }) do
        Interrupts.deferred do
          start
          Export::Lifecycle.add(self)
          @listener = Listener.send(:start_if, @settings.listen?)
        end
      end
    end

    def running? = @running

    # Ends the window, then waits at most `timeout` seconds for all that is queued. True if all of it was delivered.
    def flush(timeout: LONGEST_WAIT)
      seconds = Duration.ns!(timeout, "timeout") / 1e9
      running? ? @outbox.drain(seconds) { end_window } : true
    end

    # Flushes, and ends the sampling and the threads.
    def stop(timeout: LONGEST_WAIT)
      seconds = Duration.ns!(timeout, "timeout") / 1e9
      finish(seconds) if running?
      self
    end

    # Counts for this process.
    def stats
      return {} unless @recorder

      { **@outbox.stats, **@recorder.stats.slice(:windows, :samples, :lost),
        frequency: @governor.frequency, overhead: @governor.share }
    end

    def inspect = "#<#{self.class} #{running? ? "running" : "stopped"}, to #{Text.printable(@destination)}>"

    private

    # Net::HTTP is loaded only for those who use it.
    def pyroscope
      require_relative "pyroscope"
      Export::Pyroscope.new(@settings)
    end

    # Also in a new child, where the threads are gone and the parent's windows are the parent's to deliver.
    def start(windows = [])
      @governor = Export::Governor.new(@settings.frequencies, @settings.budget)
      follow_governor
      @running = true
      @outbox = Export::Outbox.new(@destination, windows)
      @turn_over_cpu = 0
      # Interrupts wait, so that a kill cannot lose a window that has ended but is not queued yet.
      @timer = Background.every(@settings.every) { Interrupts.deferred { turn_over } }
      Export::SpanLabels.install
    end

    # The process that is left behind ends without running `at_exit`. Its last window stays out of the Outbox, whose
    # thread might take it just before the fork, and end with it half delivered.
    def before_daemon = Interrupts.deferred { @left_behind = take_window }

    def after_daemon = start([*@outbox.queued, take_left_behind].compact)

    def after_failed_daemon = take_left_behind&.then { @outbox.push(_1) }

    def take_left_behind = @left_behind.tap { @left_behind = nil }

    # Background's thread runs other work too, so only the CPU time spent in here counts as this exporter's.
    def turn_over
      began = Clock.thread_cpu
      end_window
      @governor.adjust(cost + Clock.thread_cpu - began, @recorder.send(:sampling_cost))
      follow_governor if running?
      Export::SpanLabels.install
    ensure
      @turn_over_cpu += Clock.thread_cpu - began
    end

    # In seconds of CPU time.
    def cost = @recorder.stats[:overhead_ns].fdiv(1e9) + @outbox.cpu + @turn_over_cpu

    def end_window = Interrupts.deferred { take_window&.then { @outbox.push(_1) } }

    def take_window = @recorder.serialize&.then { Export::Outbox::Window.new(*_1) }

    def follow_governor
      return if @frequency == @governor.frequency && @recorder.running?

      @recorder.stop.start(**@settings.sampling, frequency: @frequency = @governor.frequency)
    end

    # Only the wait for delivery can be interrupted.
    def finish(seconds)
      Interrupts.ensuring(-> { @outbox.close unless running? }) do
        @outbox.drain(seconds) { Interrupts.deferred { end_sampling(seconds) } }
      end
    end

    def end_sampling(seconds)
      @running = false
      Export::Lifecycle.remove(self)
      @listener&.stop
      @timer.cancel(seconds)
      @recorder.stop
      end_window
    end
  end
  private_constant :Export
end

# frozen_string_literal: true

require_relative "cheap_counters"
require_relative "spans"

module StackprofRs
  module Requests
    # One request or job, from its start to the last byte of its body.
    class Unit
      CURRENT = :stackprof_rs_unit

      def self.current = Thread.current[CURRENT]

      attr_reader :spans, :endpoint

      # What `finish` needs to know. `capture_id` is set for a capture that was asked for.
      attr_accessor :threshold_ns, :capture_id, :describer

      def initialize(tracker, scope, watcher, endpoint)
        @tracker = tracker
        @scope = scope
        @watcher = watcher
        # The sampler reads labels later, so changing this String also renames the samples taken so far. It holds on
        # to the labels until the String is frozen.
        @endpoint = String.new(endpoint).force_encoding(Encoding::UTF_8)
        @labels = Labels.with(Labels.current, { "endpoint" => @endpoint })
        @spans = Spans.new if tracker.settings.spans
        @threshold_ns = tracker.settings.usual_threshold_ns
        @thread = Thread.current
        @open = [true]
        @named = @streaming = false
      end

      def start
        @collector = @tracker.settings.counters ? Collector.start(measure_overhead: false) : CheapCounters.new
        Native.enter(@scope, @watcher.id)
      end

      # Runs the unit's own code, on any fiber. The second `ensure` is for an interrupt that lands in the first.
      def run(&block)
        outer = Unit.current
        begin
          changed = true
          Thread.current[CURRENT] = self
          Labels.during(@labels, &block)
        ensure
          Thread.current[CURRENT] = outer
        end
      ensure
        Thread.current[CURRENT] = outer if changed
      end

      def named? = @named

      def name=(name)
        return if @endpoint.frozen?

        @named = true
        @endpoint.replace(@tracker.archive.admit(name))
        # New hashes, because the sampler may have read the old ones already.
        stale = @labels
        @labels = stale.dup.freeze
        return unless Unit.current.equal?(self)

        Labels.current = Labels.current.equal?(stale) ? @labels : Labels.current.dup.freeze
      end

      def abandon = (Interrupts.deferred { leave(Duration::FOR_EVER_NS) if @open.pop } unless @open.empty?)

      def stream(&)
        @streaming = true
        run(&)
      end

      # For a body that is still open. If it was never read, the server has dropped it.
      def cut_short = @streaming ? finish(still_streaming: true) : abandon

      # From any thread; only the first call counts.
      def finish(**details)
        Interrupts.deferred do
          record(details) if @open.pop
        rescue StandardError => e
          Log.seldom("cannot record a request or job", e)
        ensure
          @spans = @describer = nil
        end
      end

      # A request's env holds its cookies and the app's keys, and error messages inspect objects.
      def inspect = "#<#{self.class}>"

      private

      def record(details)
        *times, call = leave(keep_from_ns)
        return if times.empty?

        stored = call && keep(call, counters(times), details)
        @tracker.archive.count(@endpoint, times, times.first > threshold_ns, stored)
      end

      def keep_from_ns
        return 0 if capture_id

        @tracker.may_capture? ? threshold_ns : Duration::FOR_EVER_NS
      end

      def leave(keep_from_ns)
        @endpoint.freeze
        @tracker.archive.forget_stream(self)
        Native.leave_and_measure(@scope, @watcher.id, keep_from_ns).tap { @tracker.release(@watcher) }
      end

      def counters(times) = @collector.is_a?(Collector) ? @collector.stop : @collector.counter(*times.first(2))

      def keep(call, counters, details)
        @tracker.count_capture unless capture_id
        spans = @spans
        metadata = { name: @endpoint, **describer.call, **details, counters: counters.to_h }
        @tracker.archive.store(@tracker.settings, capture_id || CaptureFolder.new_id, @labels, counters) do
          Watcher.profile(call, @thread, @labels, spans&.to_a || [], { **metadata, spans_dropped: spans&.dropped })
        end
      end
    end
  end
end

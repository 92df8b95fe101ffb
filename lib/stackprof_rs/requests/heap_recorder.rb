# frozen_string_literal: true

module StackprofRs
  module Requests
    # Follows this process's live objects from its first request on, for whoever asks later.
    class HeapRecorder
      MAX_MEMORY = 128 << 20
      MOST_LINES = 20
      # A reading stops the app while it measures every object. So the next waits this many seconds, or if that is
      # longer, this many times as long as the last one took.
      LEAST_PAUSE = 60
      PAUSE_TO_COST = 500

      # Time is sampled elsewhere, so the rate is the lowest. A forked child carries on with the same recorder.
      def start(settings)
        @due = Clock.now + LEAST_PAUSE
        return if @recorder || !settings.memory[:heap]

        recorder = StackRecorder.new(cpu_time_enabled: false, heap_samples_enabled: true)
        @recorder = recorder.start(**settings.sampling, frequency: 1, max_memory: MAX_MEMORY)
      end

      def running? = !@recorder.nil?

      def stop = @recorder.tap { @recorder = nil }&.stop

      # Nil unless it is running.
      def pprof(collect_first:)
        GC.start if collect_first && running?
        @recorder&.serialize!
      end

      # For a window's metadata: the heap's size, and the app's lines that hold the most. Empty if none is due.
      def reading(now: false)
        recorder = @recorder
        return {} unless recorder && (now || Clock.now >= @due)

        began = Clock.thread_cpu
        facts_in(recorder.send(:take_profile)).tap do
          @due = Clock.now + [LEAST_PAUSE, PAUSE_TO_COST * (Clock.thread_cpu - began)].max
        end
      end

      private

      def facts_in(profile)
        followed = profile.total(:inuse_space) or return { "note" => profile.stats[:notes].join(" ") }
        rows = profile.top(metric: :inuse_space, by: :line, limit: MOST_LINES).select { _1.self_value.positive? }
        { "heap" => profile.stats[:heap], "followed" => followed, "lines" => rows.map { [_1.name, _1.self_value] } }
      end
    end
  end
end

# frozen_string_literal: true

module StackprofRs
  module Requests
    # Follows this process's live objects from its first request on, for whoever asks later.
    class HeapRecorder
      MAX_MEMORY = 32 << 20

      # Time is sampled elsewhere, so the rate is the lowest. A forked child carries on with the same recorder.
      def start(settings)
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
    end
  end
end

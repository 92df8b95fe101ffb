# frozen_string_literal: true

module StackprofRs
  module CLI
    # `run --within` inside a process: prints each slow call at once, and adds them up for the file.
    class SlowCallSession
      # Later calls are still printed.
      MOST_CALLS = 10_000
      MOST_SAMPLES = 1_000_000

      def initialize(patterns, slower_than, options)
        forget
        @watch = Watch.new(*patterns, slower_than:, **options.slice(:metadata, *Watcher::OPTIONS)) { add(_1) }
      end

      def running? = @watch.running?

      # Nil if no call was slow.
      def stop
        @watch.stop
        forget unless @pid == Process.pid
        @profiles.first&.merge(@profiles.drop(1))
      end

      private

      def forget
        @pid = Process.pid
        @profiles = []
        @samples = 0
      end

      def full? = @profiles.size >= MOST_CALLS || @samples > MOST_SAMPLES

      def add(capture)
        $stderr.write("#{capture}\n")
        forget unless @pid == Process.pid
        return Log.seldom("the file is full, so later slow calls are only printed") if full?

        @profiles << capture.profile
        @samples += capture.profile.total(:samples).to_i
      end
    end
  end
end

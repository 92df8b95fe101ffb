# frozen_string_literal: true

module StackprofRs
  module Background
    # One piece of periodic work, from `Background.every`.
    class Task
      # When it is to run next, by `Clock.now`.
      attr_reader :due

      def initialize(worker, seconds, work)
        @worker = worker
        @seconds = seconds
        @work = work
        @due = Clock.now + seconds
      end

      # False once it is cancelled, and in a forked child.
      def scheduled? = @worker.runs?(self)

      # Waits at most `seconds` for a run that has begun and, if this was the last task, for the thread to end.
      def cancel(seconds) = @worker.cancel(self, seconds)

      def run
        OwnThread.logging(&@work)
      ensure
        @due = Clock.now + @seconds
      end
    end
  end
end

# frozen_string_literal: true

require_relative "../runtime/own_thread"

module StackprofRs
  module Requests
    # A bounded queue of captures to write, and the thread that writes them and calls `on_capture`. Both may block for
    # long, so they stay off Background's thread. The thread starts at the first capture.
    class CaptureQueue
      MOST_JOBS = 64
      # A capture that somebody asks for has room past the others, because its address is given out before it is queued.
      MOST_WITH_PROMISED = 2 * MOST_JOBS
      LONGEST_DRAIN = 3

      def initialize
        @jobs = Thread::Queue.new
        @unfinished = []
        @thread = OwnThread.new("captures") { work }
      end

      def can_promise? = @unfinished.size < MOST_WITH_PROMISED && !@jobs.closed?

      # False if the queue is full or stopped.
      def push(promised: false, &job)
        return false if (@unfinished.size >= MOST_JOBS && !promised) || @jobs.closed?

        # At exit Ruby kills the program's threads, which ends their requests and jobs, and starts no new thread.
        OwnThread.exiting? ? OwnThread.logging(&job) : enqueue(job)
        true
      end

      def drain
        deadline = Clock.now + LONGEST_DRAIN
        until @unfinished.empty? || Clock.now > deadline || @thread.current?
          # Something may have killed the thread since the last capture.
          @thread.start
          sleep 0.002
        end
      end

      def stop
        @jobs.close
        @thread.join(LONGEST_DRAIN)
      end

      private

      def enqueue(job)
        @unfinished << job
        @jobs << job
        @thread.start
      end

      def work
        while (job = @jobs.pop)
          run(job)
        end
      end

      def run(job)
        OwnThread.logging(&job)
      ensure
        @unfinished.delete(job)
      end
    end
  end
end

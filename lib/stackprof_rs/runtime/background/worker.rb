# frozen_string_literal: true

require_relative "../own_thread"
require_relative "../pause"
require_relative "task"

module StackprofRs
  module Background
    # One process's tasks, and the thread that runs them. There is no Mutex here, for trap handlers: each change to
    # the list of tasks is one call, which the GVL makes atomic.
    class Worker
      def initialize
        @tasks = []
        @running = nil
        @changed = false
        @thread = OwnThread.new("background", at_end: -> { ended }) { work }
      end

      def inherited? = @thread.inherited?

      def runs?(task) = @tasks.include?(task) && @thread.alive?

      def schedule(seconds, work)
        task = Task.new(self, seconds, work)
        Interrupts.undoing(-> { cancel(task, 0) }) do
          @tasks << task
          @thread.start
          replan
          task
        end
      end

      def cancel(task, seconds)
        deadline = Clock.now + seconds
        Interrupts.deferred { replan if @tasks.delete(task) }
        return if @thread.current?

        sleep 0.001 while @thread.alive? && (@running.equal?(task) || !busy?) && Clock.now < deadline
      end

      private

      def busy? = !@tasks.empty?

      def replan
        @changed = true
        @thread.wake
      end

      def work
        loop do
          @changed = false
          task = @tasks.dup.min_by(&:due) or break
          Pause.for(task.due - Clock.now) { @changed }
          run(task) unless @changed
        end
      end

      # The task is marked before the list is read, so that `cancel` either prevents the run or waits for it.
      def run(task)
        @running = task
        task.run if @tasks.include?(task)
      ensure
        @running = nil
      end

      # Tasks remain if the thread was killed, or if one came just as it was ending. At exit, Ruby marks the main
      # thread as dead before it kills the others.
      def ended
        @thread.start if busy? && !OwnThread.exiting?
      end
    end
  end
end

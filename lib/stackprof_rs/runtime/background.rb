# frozen_string_literal: true

require_relative "background/worker"

module StackprofRs
  # Runs all of the process's periodic work on one thread. The thread starts with the first task, ends with the last,
  # and is replaced if something kills it. Tasks share the thread, so work that may block for long belongs on an
  # OwnThread of its own.
  #
  # A forked child starts with no tasks, because they hold the parent's data. Their owners schedule them again.
  module Background
    # Ruby calls `_fork` for every fork that goes on to run Ruby, except that of `daemon`.
    module Forks
      def _fork = super.tap { |pid| Background.leave_parent if pid.zero? }

      def daemon(...) = super.tap { Background.leave_parent }
    end

    @hooks = []

    class << self
      # Runs the block again and again, with a pause of `seconds` before each run. Returns a Task.
      def every(seconds, &work)
        leave_parent
        @worker.schedule(seconds, work)
      end

      # Runs the block each time the thread ends: after its last task, when it is killed, at exit, and in a forked
      # child, which the thread does not follow. The block must be quick, and cannot be removed.
      def on_end(&hook)
        @hooks << hook
        Process.singleton_class.prepend(Forks)
      end

      # Forgets the parent's tasks in a forked child, and does nothing elsewhere.
      def leave_parent
        return unless @worker.inherited?

        Interrupts.deferred do
          parents = @worker
          @worker = new_worker
          run_hooks if parents.busy?
        end
      end

      private

      def new_worker = Worker.new { run_hooks }

      def run_hooks = @hooks.each { |hook| OwnThread.logging(&hook) }
    end

    @worker = new_worker
  end
  private_constant :Background
end

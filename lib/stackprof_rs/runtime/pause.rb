# frozen_string_literal: true

require_relative "own_thread"

module StackprofRs
  # How the gem's own threads wait for a time.
  #
  # Ruby ends a deadlocked program with an error, but not while any thread sleeps with a time limit. So when all of
  # the program's threads wait for each other, ours wait without a limit too, until one of the program's runs.
  module Pause
    # In seconds. A deadlock is noticed this much later than without the gem.
    LONGEST_SLEEP = 0.5
    DESCRIPTION = Thread.instance_method(:to_s)

    class << self
      # Ends early if the thread is woken and the block is then true.
      def for(seconds)
        deadline = Clock.now + seconds
        until (block_given? && yield) || (left = deadline - Clock.now) <= 0
          (deadlocked? && park) || sleep([left, LONGEST_SLEEP].min)
        end
      end

      private

      def deadlocked?
        return false if !endless?(Thread.main) || Thread.ignore_deadlock || Ractor.count > 1

        Thread.list.all? { |thread| thread.thread_variable?(OwnThread::MARK) || endless?(thread) }
      end

      # Only this text tells a wait for another thread from one for I/O or for a time.
      def endless?(thread) = DESCRIPTION.bind_call(thread).end_with?(" sleep_forever>")

      def park
        Native.park(true) && Thread.stop.nil?
      ensure
        Native.park(false)
      end
    end
  end
  private_constant :Pause
end

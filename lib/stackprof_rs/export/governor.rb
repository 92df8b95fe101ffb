# frozen_string_literal: true

module StackprofRs
  module Export
    # Chooses the sampling rate that keeps the profiler's own CPU time within a share of one core, or of the process's
    # CPU time where that is more.
    class Governor
      # Shorter stretches are mostly noise.
      SHORTEST_STRETCH = 1
      # The rate is set for this much of the budget, and rises again below half of that.
      AIM = 0.8
      LARGEST_STEPS = (0.25..2)

      # `share` is nil until it has been measured.
      attr_reader :frequency, :share

      def initialize(frequencies, budget)
        @frequencies = frequencies
        @frequency = frequencies.end
        @budget = budget
        @before = readings(0)
      end

      # Takes the seconds spent so far.
      def adjust(cost)
        now = readings(cost)
        spent, wall, cpu = now.zip(@before).map { |later, earlier| later - earlier }
        return if wall < SHORTEST_STRETCH

        @before = now
        @share = spent / [wall, cpu].max
        return if share.between?(@budget * AIM / 2, @budget)

        @frequency = (frequency * (AIM * @budget / share).clamp(LARGEST_STEPS)).round.clamp(@frequencies)
      end

      private

      def readings(cost) = [cost, Clock.now, Clock.process_cpu]
    end
  end
end

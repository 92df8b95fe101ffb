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
      # Polls, windows and other recordings cost the same at any rate. It falls only while its own samples are this much
      # of the whole cost, and rises again below the second share.
      WORTH_LOWERING = 0.25
      WORTH_RAISING = 0.1

      # `share` is nil until it has been measured.
      attr_reader :frequency, :share

      def initialize(frequencies, budget)
        @frequencies = frequencies
        @frequency = frequencies.end
        @budget = budget
        @before = readings(0, 0)
      end

      # Takes the seconds spent so far: in all, and on its own samples.
      def adjust(cost, sampling_cost)
        now = readings(cost, sampling_cost)
        spent, on_samples, wall, cpu = now.zip(@before).map { |later, earlier| later - earlier }
        return if wall < SHORTEST_STRETCH

        @before = now
        @share = spent / [wall, cpu].max
        @frequency = (frequency * step(on_samples, spent)).round.clamp(@frequencies)
      end

      private

      def step(on_samples, spent)
        return LARGEST_STEPS.end if on_samples < spent * WORTH_RAISING
        return 1 if share > @budget ? on_samples < spent * WORTH_LOWERING : share >= @budget * AIM / 2

        (AIM * @budget / share).clamp(LARGEST_STEPS)
      end

      def readings(*costs) = [*costs, Clock.now, Clock.process_cpu]
    end
  end
end

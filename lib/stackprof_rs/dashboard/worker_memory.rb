# frozen_string_literal: true

module StackprofRs
  module Dashboard
    # One worker's memory over time, from the readings in its windows. Sizes are in bytes.
    class WorkerMemory
      # The workers that wrote last come first. A pid may be used again, here or elsewhere, but not with the same start.
      def self.all(readings) = readings.group_by { _1.values_at(:pid, :started_ns) }.values.map { new(_1.reverse) }

      # Each line's sums over the workers, the one that has grown most first.
      def self.lines(workers)
        rows = workers.flat_map(&:lines).group_by { _1[:line] }.map do |line, parts|
          growths = parts.filter_map { _1[:grown] }
          { line:, holds: parts.sum { _1[:holds] }, grown: (growths.sum if growths.any?) }
        end
        rows.sort_by { [-_1[:grown].to_i, -_1[:holds]] }
      end

      # `readings` has the oldest first.
      def initialize(readings)
        @readings = readings
        @heaps = readings.select { _1[:lines] }
      end

      def seen_at = @readings.last[:at]

      # Why its heap is no longer followed, or nil.
      def note = @readings.filter_map { _1[:note] }.last

      def facts
        rss = @readings.filter_map { _1.values_at(:at, :rss) if _1[:rss] }
        { pid: @readings.last[:pid], started_at: Clock.time_at(@readings.last[:started_ns]), seen_at:,
          rss: rss.last&.last, grown: (rss.last.last - rss.first.last if rss.size > 1), **heap_facts,
          rss_over_time: rss }
      end

      # A line that was not among the greatest before counts as having held nothing.
      def lines
        before = midway&.fetch(:lines).to_h
        @heaps.last.to_h.fetch(:lines, []).map do |line, holds|
          { line:, holds:, grown: (holds - before.fetch(line, 0) if midway) }
        end
      end

      private

      def heap_facts
        rss, heap, followed = @heaps.last.to_h.values_at(:rss, :heap, :followed)
        { heap:, followed:, unexplained: ([rss - followed, 0].max if rss) }
      end

      # Growth is counted from halfway, since a new worker loads code and fills caches, and that is no leak.
      def midway
        return if @heaps.size < 2

        middle = @heaps.first[:at] + ((@heaps.last[:at] - @heaps.first[:at]) / 2)
        @midway ||= @heaps[...-1].min_by { (_1[:at] - middle).abs }
      end
    end
  end
end

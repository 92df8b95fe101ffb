# frozen_string_literal: true

require_relative "wording"

module StackprofRs
  module Dashboard
    # What is missing from the captures, and why, so that a short list does not pass for good news.
    class Notices
      include Wording

      # Why captures cannot be written, or nil.
      attr_reader :obstacle

      def initialize(tracker, listing)
        @settings = tracker.settings
        @listing = listing
        @obstacle = tracker.archive.captures.obstacle
        @overview = tracker.archive.windows.overview
      end

      def to_a
        [obstacle && "Captures cannot be written: #{obstacle}.", unwritten, skipped, deleted, damaged, unread].compact
      end

      private

      def sum(column) = @overview.endpoints.sum { _1[column] }

      def since = "Since #{moment(@overview.since)}"

      def if_any(number) = (yield number if number.positive?)

      def unwritten
        if_any(sum(:unwritten)) { "#{since}, #{counted(_1, "capture")} could not be written. The app's log says why." }
      end

      def skipped
        if_any(sum(:skipped)) do |number|
          "#{since}, the profiler has skipped #{counted(number, "slow request")} to stay cheap. " \
            "Each process captures at most #{count(@settings.max_per_minute)} a minute (max_per_minute)."
        end
      end

      def deleted
        stored = @listing.summaries.count { !_1[:was_fast] && !_1[:unfinished] } + @listing.damaged + @listing.unread
        gone = sum(:slow) - sum(:skipped) - sum(:unwritten) - stored
        limits = "the newest #{count(@settings.keep)} (keep), up to #{count(@settings.max_bytes)} bytes (max_bytes)"
        return "At least #{counted(gone, "capture")} had to be deleted. The folder holds #{limits}." if gone.positive?

        "The folder is full, so older captures are deleted. It holds #{limits}." if full?
      end

      def full? = @listing.summaries.size >= @settings.keep

      def damaged = if_any(@listing.damaged) { "#{counted(_1, "file")} in #{@settings.path} cannot be read." }

      def unread
        if_any(@listing.unread) { "Reload to see #{counted(_1, "more capture")} from another version of the gem." }
      end
    end
  end
end

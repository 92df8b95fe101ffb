# frozen_string_literal: true

module StackprofRs
  module Requests
    # What Ruby adds to the capture of a job, or of a request that went through Exchange. A plain request has none.
    class Unit
      # The details go into the capture's metadata.
      attr_reader :details, :collector

      def initialize(details = {})
        @details = details
        @collector = nil
      end

      def start_counting
        Log.rescuing("cannot count a request or job") { @collector = Collector.start(measure_overhead: false) }
      end

      # A job's details are the app's own, and error messages inspect objects.
      def inspect = "#<#{self.class}>"
    end
  end
end

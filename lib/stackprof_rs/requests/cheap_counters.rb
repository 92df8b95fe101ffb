# frozen_string_literal: true

module StackprofRs
  module Requests
    # The counters that take no system call of their own. A Collector would double the cost of a fast request.
    module CheapCounters
      NOT_COUNTED = "not counted for every request; pass counters: true"
      # What a Counter asks of its measurement.
      Explanation = Struct.new(:reasons, :scaled)

      # `gc_time_before` is `GC.total_time` at the request's start.
      def self.of(wall_time_ns, cpu_time_ns, allocations, gc_count, gc_time_before)
        gc_time_ns = GC.total_time - gc_time_before if GC.measure_total_time
        known = { wall_time_ns:, cpu_time_ns:, allocations:, gc_count:, gc_time_ns: }
        values = known.values_at(*Native::Measurement::STANDARD)
        Counter.new([], values, Explanation.new(values.map { NOT_COUNTED if _1.nil? }, []), nil)
      end
    end
  end
end

# frozen_string_literal: true

module StackprofRs
  module Requests
    # The counters that take no system call of their own. A Collector would double the cost of a fast request.
    class CheapCounters
      NOT_COUNTED = "not counted for every request; pass counters: true"
      # What a Counter asks of its measurement.
      Explanation = Struct.new(:reasons, :scaled)

      def initialize
        @allocations = GC.stat(:total_allocated_objects)
        @gc_count = GC.count
        @gc_time_ns = GC.total_time
      end

      def counter(wall_time_ns, cpu_time_ns)
        known = { wall_time_ns:, cpu_time_ns:, allocations: GC.stat(:total_allocated_objects) - @allocations,
                  gc_count: GC.count - @gc_count, gc_time_ns: (GC.total_time - @gc_time_ns if GC.measure_total_time) }
        values = known.values_at(*Native::Measurement::STANDARD)
        Counter.new([], values, Explanation.new(values.map { NOT_COUNTED if _1.nil? }, []), nil)
      end
    end
  end
end

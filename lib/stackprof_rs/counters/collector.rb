# frozen_string_literal: true

require_relative "counter"
require_relative "event_set"

module StackprofRs
  # Counters that are running on the thread that started them. It takes no Mutex, so it works in a trap handler.
  class Collector
    class << self
      def start(measure_overhead: true, events: [])
        set = EventSet.of(events)
        overhead = set.overhead(:start) { start(measure_overhead: false, events:).stop } if wanted?(measure_overhead)
        measurement = set.measurement
        Interrupts.undoing(-> { measurement.stop(nil) }) { new(set, measurement, overhead) }
      end

      private

      def around(measure_overhead, events)
        set = EventSet.of(events)
        overhead = set.overhead(:around) { around(false, events) { nil } } if wanted?(measure_overhead)
        measurement = set.measurement
        # The block ends the measurement itself if it can, so that what the cleanup costs is not counted.
        Interrupts.ensuring(-> { measurement.stop(nil) }) do
          collector = new(set, measurement, overhead)
          collector.send(:finish, yield)
        end
      end

      def wanted?(measure_overhead) = Config::BOOLEAN.check(:measure_overhead, measure_overhead)
    end
    private_class_method :new

    def initialize(set, measurement, overhead)
      @events = set.names
      @overhead = overhead
      @stop = nil
      @measurement = measurement
      @measurement.start
    end

    # Returns the Counter; the same one every time.
    def stop = @stop ||= finish(nil)

    def inspect = "#<#{self.class} #{@stop ? "stopped" : "running"}>"

    private

    def finish(value) = Counter.new(@events, @measurement.stop(@overhead), @measurement, value)
  end
end

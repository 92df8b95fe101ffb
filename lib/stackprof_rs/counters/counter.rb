# frozen_string_literal: true

module StackprofRs
  # What a block cost. A field that could not be measured is nil, and `unavailable` says why.
  class Counter
    FIELDS = %i[time_enabled_ns instruction_count branch_misses page_faults cycles cache_misses cpu_time_ns
                wall_time_ns context_switches allocations gc_count gc_time_ns].freeze
    private_constant :FIELDS

    # The value of the block that was measured.
    attr_reader :value

    def initialize(events, values, measurement, value)
      @events = events
      @values = values
      @measurement = measurement
      @value = value
    end

    FIELDS.each_with_index { |field, index| define_method(field) { @values[index] } }

    def [](field)
      index = fields.index(field) || fields.index(EventSet.normalize(field))
      raise ArgumentError, "#{field.inspect} was not counted; the fields are #{fields.join(", ")}" unless index

      @values[index]
    end

    def to_h(&) = fields.zip(@values).to_h.to_h(&)

    def deconstruct_keys(_keys) = to_h

    # The reason for each nil.
    def unavailable = fields.zip(@measurement.reasons).to_h.compact

    # The fields that had to take turns on the PMU, and are estimates.
    def scaled = fields.zip(@measurement.scaled).select(&:last).map(&:first)

    # A table, with the reasons for what is missing.
    def to_s
      estimated = scaled
      rows = to_h.compact.map do |field, count|
        "#{count.to_s.gsub(/\B(?=(\d{3})+\z)/, ",").rjust(17)}  #{field}#{"  (scaled)" if estimated.include?(field)}"
      end
      missing = unavailable.group_by(&:last).map { |why, pairs| "No #{pairs.map(&:first).join(", ")}: #{why}" }
      (rows + missing).join("\n")
    end

    def inspect = "#<#{self.class} #{to_h.map { |field, count| "#{field}=#{count.inspect}" }.join(" ")}>"

    private

    def fields = @fields ||= FIELDS + @events

    def respond_to_missing?(name, include_private) = @events.include?(name) || super

    def method_missing(name, *arguments) = arguments.empty? && @events.include?(name) ? self[name] : super
  end
end

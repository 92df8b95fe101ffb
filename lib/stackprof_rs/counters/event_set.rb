# frozen_string_literal: true

module StackprofRs
  # The events of a collector's `events:`, checked, with what measuring them costs.
  class EventSet
    RAW = /\Ar\h{1,16}\z/
    EMPTY_RUNS = 10
    MOST_KEPT = 64

    @known = {}

    class << self
      def of(events)
        @known.fetch(events) do
          set = new(events)
          @known.clear if @known.size >= MOST_KEPT
          @known[events.map { |event| event.dup.freeze }] = set
        end
      end

      # perf's `L1-dcache-loads` is `:l1_dcache_loads`.
      def normalize(name) = name.to_s.scrub.downcase.tr("-", "_").to_sym
    end

    attr_reader :names

    def initialize(events)
      raise ArgumentError, "events must be an Array of names, not #{events.inspect}" unless events.is_a?(Array)

      Extension.ensure_measurable
      @names = (events.map { |event| EventSet.normalize(event) }.uniq - Native::Measurement::STANDARD).freeze
      @names.each { |name| check(name) }
      @texts = @names.map(&:name)
      @overheads = {}
    end

    def measurement(of_commands: false) = Native::Measurement.new(@texts, of_commands)

    # The least of each field over ten of the block's empty runs, measured once for each way to run one.
    def overhead(way, &)
      return @overheads[way] if @overheads.key?(way)

      least = Array.new(EMPTY_RUNS, &).map { _1.to_h.values }.transpose.map { _1.compact.min || 0 }
      # A thread that switches in every empty run is being traced, and its overhead will not stay so high.
      @overheads[way] = least if least[Native::Measurement::STANDARD.index(:context_switches)].zero?
      least
    end

    private

    def check(name)
      Extension.ensure_linux("counting #{name.inspect}")
      return if Native::Measurement::OPTIONAL.include?(name) || RAW.match?(name)

      raise ArgumentError, "unknown event #{name.inspect}; events may hold " \
                           "#{Native::Measurement::OPTIONAL.join(", ")}, or a raw event such as r01c2"
    end
  end
  private_constant :EventSet
end

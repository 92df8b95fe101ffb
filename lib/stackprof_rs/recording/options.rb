# frozen_string_literal: true

require_relative "kernel_events"
require_relative "memory_support"

module StackprofRs
  # A recording's options, checked before anything starts.
  class Options
    DEFAULTS = {
      frequency: 997, threads: :all, signals: true, syscalls: false, max_depth: 2048, max_memory: 256 << 20,
      allocations: false, heap: false, native: false, scheduler: false, kernel_events: [].freeze, out: nil,
      metadata: {}.freeze
    }.freeze
    SAMPLING = %i[frequency threads signals max_depth max_memory syscalls allocations heap native scheduler
                  kernel_events].freeze
    LARGEST = (1 << 31) - 1
    MOST_BYTES = LARGEST << 30
    SWITCH = ["true or false", ->(v) { [true, false, nil].include?(v) }].freeze
    RULES = {
      frequency: ["a number from 1 to 10000", ->(v) { v.is_a?(Numeric) && v.real? && v >= 1 && v <= 10_000 }],
      threads: [":all or :current", ->(v) { %i[all current].include?(v) }],
      signals: ["true or false", ->(v) { [true, false].include?(v) }],
      syscalls: SWITCH, heap: SWITCH, native: SWITCH, scheduler: SWITCH,
      kernel_events: [KernelEvents::ACCEPTS, KernelEvents.method(:valid?)],
      allocations: ["true, false or :exact", ->(v) { [true, false, nil, :exact].include?(v) }],
      max_depth: ["an Integer of 3 or more", ->(v) { v.is_a?(Integer) && v >= 3 }],
      max_memory: ["a positive Integer, in bytes", ->(v) { v.is_a?(Integer) && v.positive? }],
      out: ["a path", ->(v) { v.nil? || (Output.path?(v) && !File.path(v).empty?) }],
      metadata: ["a Hash", ->(v) { v.is_a?(Hash) }]
    }.freeze

    attr_reader :out, :metadata

    def self.check(name, value)
      accepts, test = RULES.fetch(name) do
        raise ArgumentError, "unknown option #{name.inspect}; the options are #{DEFAULTS.keys.join(", ")}"
      end
      raise ArgumentError, "#{name} must be #{accepts}, not #{value.inspect}" unless test.call(value)
    end

    def initialize(given)
      given.each { |name, value| Options.check(name, value) }
      @values = DEFAULTS.merge(given)
      @metadata = given.key?(:metadata) ? Metadata.plain(given[:metadata]) : DEFAULTS[:metadata]
      @signal = signal_from_environment
      Extension.ensure_measurable
      MemorySupport.ensure(**@values.slice(:allocations, :heap)) if @values[:allocations] || @values[:heap]
      @kernel = KernelEvents.sources(@values[:scheduler], @values[:kernel_events])
      # Made absolute now, because the program may change its folder.
      @out = @values[:out] && File.absolute_path(@values[:out])
      Output.check(@out) if @out
    end

    def syscall_spans = (SyscallSpans.new(*@values.values_at(:threads, :max_memory)) if @values[:syscalls])

    # Returns false if it is already running.
    def start(subscription, syscalls = nil)
      if @values[:syscalls] && !syscalls
        raise ArgumentError, "syscalls works only with StackprofRs.profile and StackprofRs.start"
      end

      Traps.install if @values[:signals]
      syscalls&.start
      subscription.start(native_settings, @signal, @kernel)
    end

    private

    def native_settings
      exact = @values[:allocations] == :exact
      [@values[:frequency].to_f, @values[:threads] == :current, @values[:signals], [@values[:max_depth], LARGEST].min,
       [@values[:max_memory], MOST_BYTES].min, exact || @values[:allocations] == true, exact,
       @values[:heap] == true, @values[:native] == true]
    end

    def signal_from_environment
      name = ENV.fetch("STACKPROF_RS_SIGNAL", "")
      return if name.empty?

      number = Integer(name, 10, exception: false) || Signal.list[name.upcase.delete_prefix("SIG")]
      return number if number&.between?(1, 64)

      raise ArgumentError, "STACKPROF_RS_SIGNAL must be a signal's name or number, such as PWR, not #{name.inspect}"
    end
  end
  private_constant :Options
end

# frozen_string_literal: true

require_relative "kernel_events"
require_relative "memory_support"

module StackprofRs
  # A recording's options, checked before anything starts.
  class Options
    LARGEST = (1 << 31) - 1
    MOST_BYTES = LARGEST << 30

    FREQUENCY = Config::Type.new("a number from 1 to 10000", parse: Config::Parse::NUMBER) do |value|
      value.is_a?(Numeric) && value.real? && value >= 1 && value <= 10_000
    end
    THREADS = Config::Type.new(":all or :current", parse: :to_sym.to_proc) { _1 in :all | :current }
    DEPTH = Config::Type.new("an Integer of 3 or more", parse: Config::Parse::NUMBER) { _1.is_a?(Integer) && _1 >= 3 }
    ALLOCATIONS = Config::Type.new(
      "true, false or :exact", parse: { **Config::Parse::BOOLEANS, "exact" => :exact }.to_proc
    ) { _1 in true | false | nil | :exact }
    SIGNAL = Config::Type.new(
      "a signal's name or number, such as PWR",
      parse: ->(text) { Config::Parse::INTEGER.call(text) || Signal.list[text.upcase.delete_prefix("SIG")] }
    ) { _1 in 1..64 }

    SCHEMA = Config::Schema.new(
      frequency: FREQUENCY.default(997),
      threads: THREADS.default(:all),
      signals: Config::BOOLEAN.default(true),
      syscalls: Config::SWITCH.default(false),
      max_depth: DEPTH.default(2048),
      max_memory: Config::SIZE.default(256 << 20),
      allocations: ALLOCATIONS.default(false),
      heap: Config::SWITCH.default(false),
      native: Config::SWITCH.default(false),
      scheduler: Config::SWITCH.default(false),
      kernel_events: KernelEvents::TYPE.default([]),
      out: Config::PATH.default(nil),
      metadata: Config::HASH.default({})
    )
    # The options that `stackprof-rs run` reads from the environment, and passes on as text.
    SAMPLING = Config::Schema.new(SCHEMA.share(*SCHEMA.names - %i[out metadata]))

    attr_reader :out, :metadata

    def initialize(given)
      @values = SCHEMA.resolve(given)
      @metadata = given.key?(:metadata) ? Metadata.plain(given[:metadata]) : @values[:metadata]
      @signal = signal_from_environment
      @ends_at_fork = false
      ensure_possible
      @kernel = KernelEvents.sources(@values[:scheduler], @values[:kernel_events])
      # Made absolute now, because the program may change its folder.
      @out = @values[:out] && File.absolute_path(@values[:out])
      Output.check(@out) if @out
    end

    # For a recording that nobody in a forked child could stop.
    def in_this_process_only = tap { @ends_at_fork = true }

    def syscall_spans = (SyscallSpans.new(*@values.values_at(:threads, :max_memory)) if @values[:syscalls])

    # Returns false if it is already running.
    def start(subscription, syscalls = nil)
      if @values[:syscalls] && !syscalls
        raise ArgumentError, "syscalls works only with StackprofRs.profile and StackprofRs.start"
      end

      Traps.install if @values[:signals] && !Extension.portable?
      syscalls&.start
      subscription.start(native_settings, @signal, @kernel)
    end

    private

    def ensure_possible
      Extension.ensure_measurable
      %i[native syscalls].each { |name| Extension.ensure_linux("#{name}: true") if @values[name] }
      MemorySupport.ensure(**@values.slice(:allocations, :heap)) if @values[:allocations] || @values[:heap]
    end

    def native_settings
      exact = @values[:allocations] == :exact
      { **@values.slice(:signals, :heap, :native),
        frequency: @values[:frequency].to_f, only_this_thread: @values[:threads] == :current,
        max_depth: [@values[:max_depth], LARGEST].min, max_memory: [@values[:max_memory], MOST_BYTES].min,
        allocations: exact || @values[:allocations] == true, exact:, ends_at_fork: @ends_at_fork }
    end

    def signal_from_environment
      text = Config.variable(:signal)
      SIGNAL.read("STACKPROF_RS_SIGNAL", text) unless text.empty?
    end
  end
  private_constant :Options
end

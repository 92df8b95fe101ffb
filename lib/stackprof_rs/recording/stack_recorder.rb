# frozen_string_literal: true

module StackprofRs
  # A recording that is drained window by window. It keeps totals, not a timeline.
  #
  # The native side has two slots: the window being filled, and the one that was swapped out to be encoded.
  # The mutex admits one serializer at a time, so there is never a third, and windows come out in order.
  class StackRecorder
    DEFAULT_FREQUENCY = 99
    private_constant :DEFAULT_FREQUENCY

    def initialize(cpu_time_enabled: true, alloc_samples_enabled: false, heap_samples_enabled: false)
      { cpu_time_enabled:, alloc_samples_enabled:, heap_samples_enabled: }.each do |name, value|
        Config::BOOLEAN.check(name, value)
      end
      Extension.ensure_measurable
      @memory = { allocations: alloc_samples_enabled, heap: heap_samples_enabled }
      MemorySupport.ensure(**@memory)
      @subscription = Native::Subscription.new(false, cpu_time_enabled)
      @mutex = Mutex.new
      @metadata = {}
    end

    # Takes the options of `StackprofRs.start`, except `out:`.
    def start(frequency: DEFAULT_FREQUENCY, **options)
      raise ArgumentError, "a StackRecorder takes no out: option; write what serialize returns" if options[:out]
      if options[:scheduler] || Array(options[:kernel_events]).any?
        raise ArgumentError, "a StackRecorder keeps no timeline, so it takes no scheduler: or kernel_events:"
      end

      checked = Options.new({ frequency:, **@memory, **options })
      started = false
      Interrupts.undoing(-> { stop if started }) do
        Interrupts.deferred { @metadata = checked.metadata if (started = checked.start(@subscription)) }
        started ? self : raise(Error, "this StackRecorder is already running; stop it first")
      end
    end

    # The open window keeps its samples.
    def stop
      Interrupts.deferred { @subscription.stop }
      self
    end

    def running? = @subscription.running?

    def record(**options, &block)
      raise ArgumentError, "record needs a block; without one, use start and stop" unless block_given?

      started = nil
      Interrupts.between(-> { Interrupts.deferred { started = start(**options) } }, ->(_) { stop if started }, &block)
    end

    # Ends the window. Returns its start, its finish and its gzipped pprof; on failure logs and returns nil.
    def serialize
      encode_window
    rescue SerializeError => e
      Log.error(e.message)
    end

    # Ends the window and returns its gzipped pprof.
    def serialize! = encode_window.last

    # Drops the window and returns its finish.
    def clear = Clock.time_at(one_at_a_time { @subscription.clear })

    # Empties the window and the stats. A fork does this by itself.
    def reset_after_fork
      @mutex = Mutex.new
      @subscription.reset
      self
    end

    # Counts over all windows, the open one included.
    def stats = @subscription.history

    def inspect = "#<#{self.class} #{running? ? "running" : "stopped"}>"

    private

    # In seconds of CPU time: what a lower rate could save.
    def sampling_cost = @subscription.sampling_ns / 1e9

    def take_profile = Profile.new(one_at_a_time { @subscription.take })

    def encode_window
      start_ns, finish_ns, pprof = one_at_a_time { @subscription.serialize(@metadata) }
      [Clock.time_at(start_ns), Clock.time_at(finish_ns), pprof]
    end

    # A trap handler may not lock, and may have interrupted the holder. The swap is atomic, so it is safe without.
    def one_at_a_time(&block)
      may_lock? ? Interrupts.ensuring(-> { wake_next_in_line }) { @mutex.synchronize(&block) } : yield
    end

    # Ruby wakes one waiter when a Mutex is unlocked, and no other if that one is interrupted before it can lock.
    def wake_next_in_line = (@mutex.unlock if @mutex.try_lock)

    def may_lock?
      Mutex.new.synchronize { true }
    rescue ThreadError
      false
    end
  end
end

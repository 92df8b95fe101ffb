# frozen_string_literal: true

module StackprofRs
  # What stands in the way of each feature here, and how to remove it.
  module Capabilities
    NAMES = %i[sampling high_frequency kernel_time gvl gc_spans line_numbers all_threads hardware_counters
               syscalls scheduler kernel_events allocations heap native].freeze
    LINUX_ONLY = %i[kernel_time hardware_counters syscalls scheduler kernel_events native].freeze
    ANY_TRACEPOINT = "sched:sched_switch"

    class << self
      # nil where nothing does.
      def obstacles
        obstacle = Extension.obstacle
        return NAMES.to_h { |name| [name, obstacle] } if obstacle

        machine = Native.machine
        of_system = Extension.portable? ? without_linux : { **of_kernel(machine), **by_trial, native: nil }
        { **of_system, **of_ruby(machine), **MemorySupport.obstacles }.slice(*NAMES)
      end

      private

      # The portable build's rate does not depend on the kernel's tick.
      def without_linux
        { sampling: nil, high_frequency: nil, **LINUX_ONLY.to_h { |name| [name, Extension.linux_obstacle] } }
      end

      def by_trial
        counter = Collector.start(measure_overhead: false).stop
        { hardware_counters: counter.unavailable[:instruction_count], syscalls: refusal { Injector.new.run { nil } },
          scheduler: refusal { KernelEvents.sources(true, []) },
          kernel_events: refusal { KernelEvents.sources(false, [ANY_TRACEPOINT]) } }
      end

      def refusal
        yield
        nil
      rescue Error, ArgumentError => e
        e.message
      end

      def of_kernel(machine)
        timer_error, perf_error, tick_hz = machine.values_at(:timer_error, :perf_error, :tick_hz)
        {
          sampling: timer_error && "timer_create failed: #{timer_error}; raise `ulimit -i`, or pass signals: false",
          high_frequency: perf_error && "perf_event_open failed: #{perf_error}, so sampling stops at #{tick_hz} Hz; " \
                                        "it needs Linux 5.13, kernel.perf_event_paranoid at 2 or less, " \
                                        "and in a container a seccomp profile that allows the call",
          kernel_time: ("needs Linux 5.10 on x86-64, or else 5.16" unless machine[:kernel_time])
        }
      end

      def of_ruby(machine)
        {
          gvl: ("needs Ruby 3.2 or newer; until then GVL waits count as blocked" unless machine[:gvl_hooks]),
          gc_spans: ("needs Ruby 3.3 or newer; until then they are estimated from samples" unless machine[:gc_hooks]),
          line_numbers: ("under YJIT, needs Ruby 3.3 or newer" if machine[:has_early_yjit]),
          all_threads: ("only the main thread is sampled; unset RUBY_MN_THREADS" if machine[:shares_native_threads])
        }
      end
    end
  end
  private_constant :Capabilities
end

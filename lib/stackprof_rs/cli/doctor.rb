# frozen_string_literal: true

require "etc"

module StackprofRs
  module CLI
    # `stackprof-rs doctor`
    class Doctor < Command
      SUMMARY = "Show what this machine allows, and how to get the rest"
      HELP = <<~TEXT
        Usage: stackprof-rs doctor

        Takes a short profile, and lists what works with this Ruby, kernel and user.
        Exits with 1 if sampling does not.
      TEXT
      FEATURES = {
        sampling: "CPU and wall time by stack",
        high_frequency: "sampling faster than the kernel's timer (often 250 Hz)",
        kernel_time: "stacks for CPU time in system calls",
        gvl: "telling waits for the GVL from other waits",
        gc_spans: "exact GC pauses on the timeline",
        line_numbers: "the line of each frame",
        all_threads: "every thread of the main Ractor",
        hardware_counters: "instructions, cycles, branch and cache misses",
        syscalls: "tracing system calls, and injecting faults",
        scheduler: "when each thread had a CPU",
        kernel_events: "the kernel's tracepoints",
        native: "C frames under Ruby's",
        allocations: "allocated objects by stack and class",
        heap: "live objects by the stack that made them"
      }.freeze
      TRIAL_CPU_SECONDS = 0.2

      private

      def call(extra)
        raise ArgumentError, "doctor takes no arguments" unless extra.empty?

        kernel = Etc.uname.values_at(:sysname, :release, :machine).join(" ")
        puts "stackprof_rs #{VERSION}", RUBY_DESCRIPTION, kernel, ""
        obstacles = StackprofRs.unavailable
        FEATURES.each { |name, meaning| puts feature(name, meaning, obstacles[name]) }
        puts
        obstacles.key?(:sampling) ? 1 : trial
      end

      def feature(name, meaning, obstacle)
        line = "#{obstacle ? "no " : "yes"}  #{name.to_s.ljust(19)}#{meaning}"
        obstacle ? "#{line}\n#{" " * 24}#{obstacle}" : line
      end

      def trial
        stats = StackprofRs.profile { spin }.stats
        reached, requested = stats.values_at(:frequency, :requested_frequency)
        raise Error, "a trial profile took no samples; the sampler's signal may be blocked" unless reached

        puts "A trial profile reached #{reached.round} Hz of #{requested.round}.", *stats[:notes]
        0
      end

      def spin
        finish = Clock.thread_cpu + TRIAL_CPU_SECONDS
        10_000.times(&:itself) while Clock.thread_cpu < finish
      end
    end
  end
end

# frozen_string_literal: true

module StackprofRs
  module CLI
    # The sampling options as flags. STACKPROF_RS_FREQUENCY and its like give their defaults.
    class SamplingFlags
      attr_reader :options

      def initialize
        @options = Options::SAMPLING.from_environment
      end

      def define(parser)
        parser.on("-F", "--frequency HZ", "Samples a second per running thread (997)") { set(:frequency, _1) }
        parser.on("--threads WHICH", "all, or current for the main thread alone (all)") { set(:threads, _1) }
        parser.on("--[no-]signals", "Sample with signals, which is more exact (on)") { options[:signals] = _1 }
        parser.on("--[no-]native", "Show C frames under Ruby's") { options[:native] = _1 }
        parser.on("--max-depth FRAMES", "A deeper stack loses its middle frames (2048)") { set(:max_depth, _1) }
        parser.on("--max-memory SIZE", "Past this, a profile loses detail (256MiB)") { set(:max_memory, _1) }
        parser.on("--metadata KEY=VALUE", "Stored with the profile; may be repeated") { add_metadata(_1) }
        define_memory(parser)
        define_timeline(parser)
      end

      private

      def define_memory(parser)
        parser.on("--allocations[=exact]", "Estimate allocations, or count all") { set(:allocations, _1 || "true") }
        parser.on("--no-allocations", "Do not record allocations (the default)") { options[:allocations] = false }
        parser.on("--[no-]heap", "Record the objects still alive at exit") { options[:heap] = _1 }
      end

      def define_timeline(parser)
        parser.on("--[no-]syscalls", "Put system calls on the timeline") { options[:syscalls] = _1 }
        parser.on("--[no-]scheduler", "Show on the timeline when each thread had a CPU") { options[:scheduler] = _1 }
        parser.on("--kernel-events LIST", "Tracepoints, such as block:block_rq_issue; needs root") do |list|
          options[:kernel_events] = [*options[:kernel_events], *KernelEvents::TYPE.parse(list)]
        end
      end

      def set(name, text)
        options[name] = Options::SAMPLING.type(name).parse(text)
      end

      def add_metadata(pair)
        key, separator, value = pair.partition("=")
        raise ArgumentError, "--metadata must be KEY=VALUE, not #{pair.inspect}" if key.empty? || separator.empty?

        (options[:metadata] ||= {})[key] = value
      end
    end
  end
end

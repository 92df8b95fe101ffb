# frozen_string_literal: true

module StackprofRs
  module CLI
    class Record < Command
      # What to sample and how, checked.
      class Flags
        TARGETS = { pid: "-p PID", cgroup: "--cgroup PATH", all: "-a" }.freeze
        FRAMES = 256
        # The leaf and its caller.
        FRAMES_FOR_GMON = 2
        STACK_SIZE = Config::Type.new("from 1KiB to 64KiB", parse: Config::Parse::SIZE) { _1 in 1024..65_536 }
        # The kernel wants a multiple of 8 that fits in 16 bits.
        LARGEST_STACK = 65_528
        MOST_VERBOSE = 3

        # In seconds, or nil.
        attr_reader :duration

        def initialize
          @options = { event: "cpu-clock", stack_size: 32 << 10, verbosity: 0 }
          @target = {}
        end

        def define(parser)
          define_targets(parser)
          define_sampling(parser)
          parser.on("--within PATTERN", "A function, with * for any text; may be repeated") do |pattern|
            (@options[:within] ||= []) << pattern
          end
          parser.on("--slower-than TIME", "With --within, the calls to report (100ms)") { @slower_than = _1 }
          parser.on("-v", "--verbose", "List binaries; -vv samples; -vvv frames") { @options[:verbosity] += 1 }
        end

        def verbose? = @options[:verbosity].positive?

        # For Native::Record.
        def options(command, gmon:)
          check_target(command)
          raise ArgumentError, "--slower-than needs --within PATTERN" if @slower_than && !@options[:within]

          { max_frames: gmon ? FRAMES_FOR_GMON : FRAMES, **@options, **@target, files: [],
            verbosity: [@options[:verbosity], MOST_VERBOSE].min,
            slower_than_ns: Duration.ns(time("--slower-than", @slower_than || "100ms")) }
        end

        def target_in_words
          return "process #{@target[:pid]}" if @target[:pid]

          @target[:cgroup] ? "the cgroup #{Text.scrubbed(@target[:cgroup])}" : "the whole system"
        end

        private

        def define_targets(parser)
          parser.on("-p", "--pid PID", "A running process, and the children that it starts") do |text|
            @target[:pid] = whole("--pid", text, 1..(1 << 31) - 1)
          end
          parser.on("--cgroup PATH", "Every process in a folder of /sys/fs/cgroup") { @target[:cgroup] = _1 }
          parser.on("-a", "--all", "The whole system") { @target[:all] = true }
          parser.on("-d", "--duration TIME", "Stop after so long, as in 30s") { @duration = time("--duration", _1) }
        end

        def define_sampling(parser)
          parser.on("-F", "--frequency HZ", "Samples a second per running thread (1000)") do |text|
            @options[:frequency] = whole("--frequency", text, 1..100_000)
          end
          parser.on("-e", "--event EVENT", "What to sample, as in page-faults:period=100 (cpu-clock)") do |text|
            @options[:event] = text
          end
          parser.on("-n", "--maxframes COUNT", "Innermost frames to keep (256; 2 with --gmon)") do |text|
            @options[:max_frames] = [whole("--maxframes", text, 0..1_000_000), 1].max
          end
          parser.on("--stack-size SIZE", "Stack to copy per sample (32KiB)") { @options[:stack_size] = stack_size(_1) }
        end

        def check_target(command)
          given = [*TARGETS.values_at(*@target.keys), *("a command" if command.any?)]
          raise ArgumentError, "give one target, not both #{given.first(2).join(" and ")}" if given.size > 1
          raise ArgumentError, "record needs a target: -- COMMAND, #{TARGETS.values.join(", ")}" if given.empty?
        end

        def whole(flag, text, range) = Config.integer(range, "a whole number").read(flag, text)

        def time(flag, text) = Config::TIME.read(flag, text)

        def stack_size(text) = [STACK_SIZE.read("--stack-size", text) & ~7, LARGEST_STACK].min
      end
    end
  end
end

# frozen_string_literal: true

require "shellwords"
require "tmpdir"
require_relative "child_process"
require_relative "ruby_environment"
require_relative "run_plan"
require_relative "sampling_flags"

module StackprofRs
  module CLI
    # `stackprof-rs run`
    class Run < Command
      SUMMARY = "Profile a Ruby command, forked workers included"
      HELP = <<~TEXT
        Usage: stackprof-rs run [options] -- COMMAND [ARGUMENT...]

        Runs COMMAND, and profiles every Ruby process in it from start to exit. The first
        writes FILE; with app.pb.gz, each further process writes app.PID.pb.gz.
        Exits with COMMAND's status.

        With --within, it samples only calls of the methods that match. It prints each
        slow call as it ends, and FILE holds those calls alone.

        Examples:
            stackprof-rs run -o app.pb.gz -- ruby app.rb
            stackprof-rs run -F 99 -- bundle exec puma
            stackprof-rs run --within 'EventLoop#handle_*' --slower-than 10ms -- ruby app.rb
      TEXT
      UNDER_SPRING = "Spring ran the command in its own server, so only Spring's client was profiled; " \
                     "run it again with DISABLE_SPRING=1"

      def initialize
        super
        @out = "profile.pb.gz"
        @flags = SamplingFlags.new
        @patterns = []
        @slower_than = nil
        @environment = {}
      end

      private

      def define_options(parser)
        parser.on("-o", "--out FILE", "Where to write: .pb.gz, .html, .txt and more (#{@out})") { @out = _1 }
        parser.on("--within PATTERN", "Class#method or Class.method, with * for any text; may be repeated") do |text|
          @patterns << Watch.const_get(:Pattern).new(text.dup.force_encoding(Encoding::UTF_8)).to_s
        end
        parser.on("--slower-than TIME", "With --within, the calls to report (100ms)") { @slower_than = _1 }
        parser.on("--no-listen", "Turn off ps, dump, top and attach") { @environment["STACKPROF_RS_LISTEN"] = "0" }
        @flags.define(parser)
      end

      def within
        raise ArgumentError, "--slower-than needs --within PATTERN" if @slower_than && @patterns.empty?
        return if @patterns.empty?

        other = %i[syscalls allocations heap].find { |name| @flags.options[name] }
        raise ArgumentError, "--within does not work with --#{other}" if other

        [threshold, *@patterns]
      end

      def threshold = Config::TIME.read("--slower-than", @slower_than || "100ms")

      def operands(parser, arguments) = parser.order(arguments)

      def call(command)
        raise ArgumentError, "run needs a command, as in `stackprof-rs run -- ruby app.rb`" if command.empty?

        out = Options.new({ **@flags.options, out: @out }).out
        Dir.mktmpdir("stackprof_rs") do |folder|
          plan = RunPlan.new(out, folder, @flags.options, within)
          environment = { **@environment, **plan.to_environment, **RubyEnvironment.variables }
          ChildProcess.run(environment, command).tap { summarize(plan) }
        end
      end

      def why_none = @patterns.empty? ? "no Ruby process ran to its exit" : "no matching call was slow"

      def summarize(plan)
        written = plan.written.transform_keys { _1.delete_prefix("#{Dir.pwd.b}/").force_encoding(Encoding::UTF_8) }
        written.each_key { |name| Command.say("wrote #{name}") }
        Command.say(UNDER_SPRING) if plan.spring?
        return Command.say("no profile was written: #{why_none}") if written.empty?

        suggest_report(written.key(written.values.max), written.size > 1 ? "the busiest process" : "it")
      end

      def suggest_report(name, subject)
        return unless Formats.readable?(name) && name.valid_encoding?

        Command.say("to read #{subject}: stackprof-rs report #{name.shellescape}")
      end
    end
  end
end

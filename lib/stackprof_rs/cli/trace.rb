# frozen_string_literal: true

require_relative "child_process"

module StackprofRs
  module CLI
    # `stackprof-rs trace`
    class Trace < Command
      SUMMARY = "List a command's system calls and signals"
      HELP = <<~TEXT
        Usage: stackprof-rs trace [options] -- COMMAND [ARGUMENT...]

        Runs COMMAND, which need not be Ruby. When it ends, prints on standard error the
        system calls and signals of it and its children. Exits with COMMAND's status.
        For the Ruby line of each call, use `stackprof-rs run --syscalls`.

        Examples:
            stackprof-rs trace --summary -- ruby app.rb
            stackprof-rs trace -e %file,connect -o trace.json -- bundle exec rake
      TEXT

      def initialize
        super
        @limits = {}
      end

      private

      def define_options(parser)
        count = OptionParser::DecimalInteger
        parser.on("-o", "--out FILE", "Write .json for Perfetto, .html, .pb.gz, or else text") { @out = _1 }
        parser.on("-e", "--only NAMES", "Calls, or classes such as %file") { (@limits[:only] ||= []) << _1 }
        parser.on("-c", "--summary", "Totals by call instead of the list") { @summary = true }
        parser.on("-s", "--string-limit BYTES", count, "Bytes to show of data (32)") { @limits[:string_limit] = _1 }
        parser.on("--max-events COUNT", count, "Most events to keep (2000000)") { @limits[:max_events] = _1 }
      end

      def operands(parser, arguments) = parser.order(arguments)

      def call(command)
        raise ArgumentError, "trace needs a command, as in `stackprof-rs trace -- ruby app.rb`" if command.empty?
        raise ArgumentError, "--out needs a file's name" if @out&.empty?

        tracer = Tracer.new(Tracer::TIMEOUT, :current)
        limits = Tracer.limits(true, **@limits)
        Output.check(@out) if @out
        trace = StackprofRs::Trace.new(*tracer.around(limits:) { ChildProcess.run({}, command) })
        report(trace)
        trace.value
      end

      def report(trace)
        $stderr.puts(text(trace)) if !@out || (@summary && kind != :text)
        write(trace) if @out
      end

      def write(trace)
        case kind
        when :text then Output.write(@out, "#{text(trace)}\n", nil)
        when :tef then Output.write(@out, StackprofRs.to_tef(trace), nil)
        else trace.to_profile.write(@out)
        end
        Command.say("wrote #{@out}#{"; #{trace.dropped} events were past --max-events" if trace.dropped.positive?}")
      end

      def kind = Formats::EXTENSIONS.fetch(Formats.extension(@out), :text)

      def text(trace) = (@summary ? trace.summary : trace).to_s
    end
  end
end

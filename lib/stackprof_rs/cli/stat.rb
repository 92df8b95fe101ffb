# frozen_string_literal: true

require_relative "child_process"

module StackprofRs
  module CLI
    # `stackprof-rs stat`
    class Stat < Command
      SUMMARY = "Count a command's instructions, faults and time"
      HELP = <<~TEXT
        Usage: stackprof-rs stat [options] -- COMMAND [ARGUMENT...]

        Runs COMMAND, which need not be Ruby, and prints on standard error what it and
        its children cost. Exits with COMMAND's status.

        Examples:
            stackprof-rs stat -- ruby app.rb
            stackprof-rs stat -e branches,major-faults -- bundle exec rake
      TEXT
      # Ruby keeps these inside each process.
      NOT_FROM_OUTSIDE = /^No allocations, .*\n?/

      def initialize
        super
        @events = []
      end

      private

      def define_options(parser)
        parser.on("-e", "--events NAMES", "More events, named as in `perf list`") { @events.concat(_1.split(",")) }
      end

      def operands(parser, arguments) = parser.order(arguments)

      def call(command)
        raise ArgumentError, "stat needs a command, as in `stackprof-rs stat -- ruby app.rb`" if command.empty?

        set = EventSet.of(@events)
        measurement = set.measurement(of_commands: true).tap(&:start)
        ChildProcess.run({}, command).tap do
          counter = Counter.new(set.names, measurement.stop(nil), measurement, nil)
          Command.say("counters for #{command.first}")
          $stderr.puts counter.to_s.sub(NOT_FROM_OUTSIDE, "")
        end
      end
    end
  end
end

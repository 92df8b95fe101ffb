# frozen_string_literal: true

module StackprofRs
  module CLI
    # What every subcommand shares. A subclass has SUMMARY, HELP, `define_options` and `call`.
    class Command
      # On standard error whatever `-W0` says, and on one line whatever a file is called.
      def self.say(message) = $stderr.write("stackprof-rs: #{Text.printable(message)}\n")

      # Returns the exit status.
      def main(arguments)
        parser = OptionParser.new("#{self.class::HELP}\nOptions, with their defaults in parentheses:", 26)
        parser.version = VERSION
        define_options(parser)
        parser.on("-h", "--help", "Show this help") do
          puts parser
          return 0
        end
        call(operands(parser, arguments))
      end

      private

      def define_options(_parser) = nil

      def operands(parser, arguments) = parser.permute(arguments)
    end
  end
end

# frozen_string_literal: true

module StackprofRs
  module CLI
    # `stackprof-rs report`
    class Report < Command
      SUMMARY = "Print where a profile's time went"
      HELP = <<~TEXT
        Usage: stackprof-rs report [options] FILE

        Prints a profile's totals by state, then its top functions.
        FILE is any pprof file, gzipped or not, or - for standard input.
      TEXT

      def initialize
        super
        @options = {}
      end

      private

      def define_options(parser)
        parser.on("-m", "--metric NAME", "cpu (the default), wall or samples") { @options[:metric] = _1 }
        parser.on("-n", "--limit ROWS", OptionParser::DecimalInteger, "Rows to show (20)") { @options[:limit] = _1 }
      end

      def call(files)
        raise ArgumentError, "report needs one file, not #{files.size}" unless files.size == 1

        puts Profile.read(files.first == "-" ? $stdin.binmode : files.first).to_s(**@options)
        0
      end
    end
  end
end

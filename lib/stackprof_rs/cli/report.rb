# frozen_string_literal: true

require_relative "profile_command"

module StackprofRs
  module CLI
    # `stackprof-rs report`
    class Report < ProfileCommand
      SUMMARY = "Print where a profile's time went"
      HELP = <<~TEXT.freeze
        Usage: stackprof-rs report [options] FILE...

        Prints a profile's totals by state, then its top functions. Several files are merged.
        #{FILES}
        Examples:
            stackprof-rs report --metric wall --thread /puma/ app.pb.gz
            stackprof-rs report --method PostsController#index app.pb.gz
            stackprof-rs report --by require --metric wall boot.pb.gz
            stackprof-rs report --since 30m tmp/profiles/continuous
      TEXT

      private

      def define_options(parser)
        define_metric(parser)
        @filters.define(parser)
        @range.define(parser)
        parser.on("--method NAME", "Show the lines, callers and callees of matching methods") do |name|
          @options[:method] = FilterFlags.pattern(name)
        end
        @table.define(parser)
      end

      def call(files)
        raise ArgumentError, "report needs one file or more" if files.empty?

        @table.check
        print_text(@table.text(read(*files), color: color?))
        0
      end
    end
  end
end

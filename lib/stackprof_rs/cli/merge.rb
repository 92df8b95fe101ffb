# frozen_string_literal: true

require_relative "profile_command"

module StackprofRs
  module CLI
    # `stackprof-rs merge`
    class Merge < ProfileCommand
      SUMMARY = "Add profiles together"
      HELP = <<~TEXT.freeze
        Usage: stackprof-rs merge [options] FILE... -o OUT

        Sums the metrics that all of the profiles have. OUT takes any format that convert does.
        #{FILES}
        Example:
            stackprof-rs merge app.*.pb.gz -o workers.pb.gz
      TEXT

      private

      def define_options(parser)
        parser.on("-o", "--out FILE", "Where to write") { @out = _1 }
        define_format(parser)
        define_metric(parser)
        @filters.define(parser)
        @range.define(parser)
      end

      def call(files)
        raise ArgumentError, "merge needs one file or more" if files.empty?
        raise ArgumentError, "merge needs a place to write, as in `-o merged.pb.gz`" unless @out

        check_target(@out)
        profile = read(*files)
        write(profile, @out, title_of(files))
        profile.stats[:notes].grep(/\ALeft out/) { |note| Command.say(note) }
        0
      end
    end
  end
end

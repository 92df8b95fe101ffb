# frozen_string_literal: true

require_relative "profile_command"

module StackprofRs
  module CLI
    # `stackprof-rs diff`
    class Diff < ProfileCommand
      SUMMARY = "Show what changed between two profiles"
      HELP = <<~TEXT.freeze
        Usage: stackprof-rs diff [options] BASE NEW

        Prints how NEW differs from BASE, the greatest changes first. Shares are of BASE's total.
        #{FILES}
        Examples:
            stackprof-rs diff before.pb.gz after.pb.gz -o change.html
            stackprof-rs diff --fail-over 10 main.pb.gz branch.pb.gz
      TEXT
      PERCENT = /\A\d+(?:\.\d+)?%?\z/

      private

      def define_options(parser)
        define_metric(parser)
        @filters.define(parser)
        @table.define(parser)
        parser.on("-o", "--out FILE", "Also write it: .html is red and blue") { @out = _1 }
        parser.on("--fail-over PERCENT", PERCENT, "Exit with 1 if the total grew by more than this") do |percent|
          @allowed = percent.chomp("%")
        end
      end

      def call(files)
        raise ArgumentError, "diff needs two files, BASE and NEW, not #{files.size}" unless files.size == 2

        @table.check
        check_target(@out) if @out
        baseline, profile = files.map { |file| read(file) }
        change = combining { profile.diff(baseline) }
        print_table(change, sides: [baseline, profile])
        save(change, files) if @out
        @allowed ? judge(change) : 0
      end

      def save(change, files)
        options = Formats.writer(nil, @out) == :to_pprof ? {} : @options.slice(:metric)
        write(change, @out, files.map { |file| title_of([file]) }.join(" → "), options)
      end

      def judge(change)
        metric = @options.fetch(:metric, change.default_metric)
        before, after = change.send(:sides, **@options)
        growth = after - before
        return 0 if growth * 100 <= before * Rational(@allowed)

        amount = before.zero? ? "from nothing" : format("by %.1f%%", 100.0 * growth / before)
        Command.say("#{metric} grew #{amount}, which is more than #{@allowed}%")
        1
      end
    end
  end
end

# frozen_string_literal: true

require_relative "profile_command"
require_relative "diff/endpoints"
require_relative "diff/side"

module StackprofRs
  module CLI
    # `stackprof-rs diff`
    class Diff < ProfileCommand
      SUMMARY = "Show what changed between two profiles, or two releases"
      HELP = <<~TEXT.freeze
        Usage: stackprof-rs diff [options] BASE NEW
               stackprof-rs diff [options] --base NAME=VALUE --new NAME=VALUE FOLDER...

        Prints how NEW differs from BASE, the greatest changes first. Shares are of BASE's total.
        With --base and --new, it compares what one request of each endpoint costs.
        #{FILES}
        Examples:
            stackprof-rs diff before.pb.gz after.pb.gz -o change.html
            stackprof-rs diff --fail-over 10 main.pb.gz branch.pb.gz
            stackprof-rs diff --base version=v1 --new version=v2 tmp/profiles/continuous
      TEXT
      PERCENT = /\A\d+(?:\.\d+)?%?\z/

      private

      def define_options(parser)
        define_metric(parser)
        define_sides(parser)
        [@filters, @range, @table].each { _1.define(parser) }
        parser.on("-o", "--out FILE", "Also write the difference, as in change.html") { @out = _1 }
        parser.on("--fail-over PERCENT", PERCENT, "Exit with 1 if the total, or an endpoint, grew by more") do |percent|
          @allowed = percent.chomp("%")
        end
      end

      def define_sides(parser)
        parser.on("--base NAME=VALUE", "The label of the older profiles, such as version=v1") { @base = _1 }
        parser.on("--new NAME=VALUE", "The label of the newer ones") { @new = _1 }
        parser.on("--per WHAT", %w[request second none], "Per request (with --base), second, or none") { @per = _1 }
      end

      def per = @per || (@base ? "request" : "none")

      def call(files)
        sides = sides_in(files)
        check
        whole = sides.map { |side| read(*side.sources, side:) }
        baseline, profile = divided(whole, sides)
        change = combining { profile.diff(baseline) }
        endpoints = Endpoints.new(sides, whole, @table.style(color?), @options) if per == "request"
        print_change(change, [baseline, profile], endpoints)
        save(change, sides) if @out
        @allowed ? endpoints&.judge(@allowed) || judge(change) : 0
      end

      def sides_in(files)
        return sides_by_label(files) if @base || @new
        raise ArgumentError, "diff needs two files, BASE and NEW, not #{files.size}" unless files.size == 2

        files.map { |file| Side.new([file], nil, per) }
      end

      def sides_by_label(files)
        raise ArgumentError, "--base and --new go together" unless @base && @new
        raise ArgumentError, "--base and --new need a folder or files" if files.empty? || files.include?(STREAM)

        [@base, @new].map { |choice| Side.new(files, choice, per) }
      end

      def check
        @table.check
        check_target(@out) if @out
        return unless per != "none" && @options[:metric]&.start_with?("inuse_")

        raise ArgumentError, "live objects do not belong to a request or a second; add --per none"
      end

      def divided(profiles, sides)
        case per
        when "request" then profiles.last.send(:per_request_with, profiles.first)
        when "second" then profiles.zip(sides).map { |profile, side| profile.send(:scaled, 1 / side.seconds) }
        else profiles
        end
      end

      def print_change(change, sides, endpoints)
        table = -> { @table.text(change, color: color?, sides:, more: { per:, endpoints: endpoints&.rows }) }
        return print_text(table.call) if @table.json? || per == "none"
        return print_text("For one second of one process:\n\n#{table.call}") unless endpoints

        print_text(@options[:by] ? "#{endpoints.text}\nFor one average request:\n\n#{table.call}" : endpoints.text)
      end

      def save(change, sides)
        options = Formats.writer(nil, @out) == :to_pprof ? {} : @options.slice(:metric)
        names = sides.map { |side| @base ? side.name : title_of(side.sources) }
        write(change, @out, "#{names.join(" → ")}#{", per #{per}" unless per == "none"}", options)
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

# frozen_string_literal: true

require_relative "json_report"

module StackprofRs
  module CLI
    # The flags that choose what `report` and `diff` print, and the text that they ask for.
    class TableFlags
      # `options` are the writer's keywords, which the flags add to.
      def initialize(options)
        @options = options
      end

      def define(parser)
        parser.on("-n", "--limit ROWS", OptionParser::DecimalInteger, "Rows to show (20)") { @options[:limit] = _1 }
        parser.on("--idle", "Also count the waits of threads that had nothing to do") { @options[:idle] = true }
        parser.on("--by WHAT", "Group by gem, file, line, require or label:NAME") { @options[:by] = _1 }
        parser.on("--json", "Print JSON, for scripts") { @json = true }
        parser.on("--markdown", "Print Markdown, to paste into a ticket") { @markdown = true }
      end

      # Before any work is done.
      def check
        raise ArgumentError, "use --json or --markdown, not both" if @json && @markdown
        raise ArgumentError, "--method cannot be used with --by or --json" if @options[:method] && grouping?
      end

      def json? = @json == true

      def style(color)
        return :markdown if @markdown

        color ? :color : :plain
      end

      # `sides` are the baseline and the newer profile, if this is their difference. `more` is for the JSON.
      def text(profile, color:, sides: nil, more: {})
        return grouped_text(profile, color, sides, more) if grouping?

        @markdown ? profile.to_markdown(**@options) : profile.to_s(**@options, color:)
      end

      private

      def grouping? = @json || @options[:by]

      def groups_of(profile) = profile.send(:grouped, @options[:by], **@options.slice(:idle))

      def grouped_text(profile, color, sides, more)
        # A difference has no lines, so for those each side is grouped first.
        groups = sides && @options[:by] == "line" ? groups_of(sides[1]).diff(groups_of(sides[0])) : groups_of(profile)
        return profile.send(:grouped_report, groups, style(color), **@options) unless @json

        totals = sides ? %i[before after].zip(groups.send(:sides, **@options, idle: true)).to_h : {}
        JsonReport.of(profile, groups, { **totals, **more }, @options)
      end
    end
  end
end

# frozen_string_literal: true

module StackprofRs
  module CLI
    # What `top` shows of the last few seconds, as lines of text. Idle threads are left out.
    class TopTables
      TABLES = { "Method" => nil, "Line of the app" => "line", "Endpoint" => "label:endpoint" }.freeze
      STATES = { "running" => "Ruby", "native" => "C", "gc" => "GC", "gvl_wait" => "GVL wait",
                 "blocked" => "blocked" }.freeze
      # The rows for whatever has no line of the app, or no endpoint.
      REST = ["(outside the app)", "(none)"].freeze

      # Files are named relative to `base`.
      def initialize(profile, seconds, base)
        @seconds = seconds
        @states = profile.send(:regrouped, "label:state").top(metric: :wall).to_h { [_1.name, _1.self_value] }
        @profiles = TABLES.transform_values { profile.send(:regrouped, _1, base:) }
        @tables = {}
      end

      def lines(height, metric:, sort:)
        tables = @tables[[metric, sort]] ||= TABLES.keys.to_h { [_1, rows_of(_1, metric, sort)] }
        tables = tables.reject { |_, rows| rows.empty? }
        heading = ["Time by state: #{states}",
                   "#{metric == :cpu ? "CPU" : "Wall"} time in the last #{@seconds.round} s, estimated from samples"]
        [*heading, *fitted(tables, height - heading.size).flat_map { |title, rows| table(title, rows, sort) }]
      end

      private

      def percent(nanoseconds) = format("%.1f%%", nanoseconds / @seconds / 1e7)

      def states
        shown = STATES.filter_map { |state, name| "#{name} #{percent(@states[state])}" if @states[state] }
        shown.empty? ? "idle" : shown.join(", ")
      end

      def rows_of(title, metric, sort)
        rows = @profiles[title].top(metric:, limit: nil).reject { REST.include?(_1.name) || _1[sort].zero? }
        rows.max_by(200) { [_1[sort], _1.self_value] }
      end

      # The shortest table goes first, so that the room which it does not need is shared among the others.
      def fitted(tables, height)
        left = height - (2 * tables.size)
        shares = tables.sort_by { |_, rows| rows.size }.each_with_index.to_h do |(title, rows), index|
          [title, rows.first([left / (tables.size - index), 1].max).tap { left -= _1.size }]
        end
        shares.slice(*tables.keys)
      end

      def table(title, rows, sort)
        names = sort == :self_value ? %w[SELF* TOTAL] : %w[SELF TOTAL*]
        cells = rows.map { [percent(_1.self_value), percent(_1.total_value), _1.name] }
        ["", *[[*names, title.upcase], *cells].map { |own, all, name| "#{own.rjust(7)} #{all.rjust(7)}  #{name}" }]
      end
    end
  end
end

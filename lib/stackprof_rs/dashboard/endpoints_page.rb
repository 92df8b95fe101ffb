# frozen_string_literal: true

require_relative "page"

module StackprofRs
  module Dashboard
    # Endpoints, with how long their requests take and what all of them cost.
    class EndpointsPage < Page
      TITLE = "Endpoints"
      PATH = "/endpoints"
      COLUMNS = {
        requests: "Requests", slow: "Slow", p50: "p50", p95: "p95", p99: "p99", queries_per_request: "Queries",
        queued_per_request: "Queued", cpu: "CPU", wall: "Wall", gc: "GC", gvl_wait: "GVL wait",
        allocations: "Allocations"
      }.freeze
      SUMS = %i[cpu wall gc gvl_wait allocations].freeze
      # These columns are left out while no endpoint has them.
      OPTIONAL = %i[queries_per_request queued_per_request gvl_wait allocations].freeze
      CHART_HEIGHT = 24

      def initialize(tracker, base, query)
        super
        @overview = tracker.archive.windows.overview
        all = @overview.endpoints
        @columns = columns_for(all)
        @sort = @columns.keys.find { _1.name == @query["sort"] } || :cpu
        @sums = SUMS.to_h { |column| [column, all.sum { _1[column].to_f }] }
        @paging = Paging.new(all.sort_by { [-_1[@sort].to_f, _1[:name]] }, @query["page"])
      end

      def facts = { endpoints: @paging.rows, **@paging.facts, since: @overview.since, until: @overview.until, notices: }

      private

      def columns_for(all) = COLUMNS.select { |column, _| !OPTIONAL.include?(column) || all.any? { _1[column] } }

      def notices = [*@tracker.archive.captures.obstacle&.then { "Captures and sums cannot be written: #{_1}." }]

      def content
        return [warnings(notices), empty("No request has been counted yet.")] if @paging.rows.empty?

        headings = @columns.map { |column, title| sorting(title, column, @sort, class: "number") }
        headings = [tag(:th, "Endpoint"), *headings, tag(:th, "Over time"), tag(:th)]
        rows = @paging.rows.map { row(_1) }
        [warnings(notices), freshness, table("endpoints", headings, rows), pager(@paging), legend]
      end

      def freshness
        tag(:p, "All requests and jobs from #{moment(@overview.since)} to #{moment(@overview.until)}. Other workers ",
            "add theirs every #{Requests::EndpointRecorder::WINDOW_WHEN_BUSY} s. A name opens its flame graph.")
      end

      def legend
        tag(:p, "Half of the requests took at most p50, and 99 in 100 at most p99, each to within 1%. Queries and ",
            "Queued are means for one request. The columns after them are sums, with their share of all endpoints'. ",
            "≈ marks an estimate from samples, and #{MISSING} what was not measured.")
      end

      def row(endpoint)
        name = endpoint[:name]
        [tag(:td, link(name, "#{address("/endpoints/profile", name:)}#flame")),
         *@columns.keys.map { cell(endpoint, _1) }, tag(:td, chart(endpoint[:mean_over_time]), class: "chart"),
         tag(:td, link("captures", address("/", endpoint: name)), " ",
             link("pprof", address("/endpoints/profile.pb.gz", name:)), class: "links")]
      end

      # A narrow screen has no headings, so each cell but the first figure names itself.
      def cell(endpoint, column)
        value = endpoint[column]
        return number(value) if column == :requests

        number(value ? figure(endpoint, column, value) : MISSING, "data-name": COLUMNS[column], "data-column": column)
      end

      def figure(endpoint, column, value)
        case column
        when :slow then [value, missed(endpoint[:skipped] + endpoint[:unwritten])]
        when :queries_per_request then mean_count(value)
        when :allocations then share(column, value, count(value), count(endpoint[:allocations_per_request]))
        when *SUMS then share(column, value, time(value), (time(value / endpoint[:requests]) if column == :cpu))
        else [time(value), (partly(endpoint) if column == :p50)]
        end
      end

      def mean_count(mean) = mean < 100 ? mean.round(1) : count(mean)

      def missed(number) = (tag(:small, "#{number} not captured") if number.positive?)

      # The first release kept no percentiles.
      def partly(endpoint)
        timed = endpoint[:requests_in_percentiles]
        tag(:small, "of the last #{count(timed)}") if timed < endpoint[:requests]
      end

      def share(column, value, text, each)
        percent = @sums[column].zero? ? 0 : (100 * value / @sums[column]).round(1)
        aside = each ? "#{each} each" : "#{percent}%"
        [("≈ " if estimated?(column)), text, tag(:small, aside), bar(value, @sums[column])]
      end

      def estimated?(column)
        (column == :gc && RUBY_VERSION < "3.3") || (column == :allocations && @tracker.settings.allocations != :exact)
      end

      def chart(means)
        most = means.compact.max.to_f
        bars = means.each_with_index.filter_map { |mean, step| chart_bar(step, mean / most) if mean&.positive? }
        about = "Mean time of a request, up to #{time(most)}, from #{moment(@overview.charted.begin)} to " \
                "#{moment(@overview.charted.end)}"
        size = { width: 4 * means.size, height: CHART_HEIGHT }
        tag(:svg, tag(:title, about), tag(:path, d: bars.join), role: "img", **size)
      end

      def chart_bar(step, share) = "M#{4 * step} #{CHART_HEIGHT}v-#{(CHART_HEIGHT * share).ceil}h3V#{CHART_HEIGHT}z"
    end
  end
end

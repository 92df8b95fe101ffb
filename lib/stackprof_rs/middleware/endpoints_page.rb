# frozen_string_literal: true

require_relative "page"

module StackprofRs
  class Middleware
    # Endpoints, ranked by what all of their requests cost.
    class EndpointsPage < Page
      TITLE = "Endpoints"
      COUNTS = { "requests" => "Requests", "slow" => "Slow" }.freeze
      TIMES = { "cpu" => "CPU", "wall" => "Wall", "gc" => "GC", "gvl_wait" => "GVL wait" }.freeze

      def initialize(base, totals, since, sort)
        super(base)
        @totals = totals
        @since = since
        @sort = COUNTS.key?(sort) || TIMES.key?(sort) ? sort : "cpu"
        @sums = TIMES.keys.to_h { |column| [column, totals.values.sum { |sums| value(sums, column).to_i }] }
      end

      private

      def value(sums, column) = sums[TIMES.key?(column) ? "#{column}_ns" : column]

      def content
        return tag(:p, "No request has been counted yet.", class: "empty") if @totals.empty?

        ranked = @totals.sort_by { |name, sums| [-value(sums, @sort).to_i, name] }
        headings = { **COUNTS, **TIMES }.map do |column, title|
          order = "descending" if column == @sort
          tag(:th, link(title, "/endpoints?sort=#{column}"), class: "number", "aria-sort": order)
        end
        [tag(:p, "All requests and jobs of all workers since #{moment(@since)}. A name opens its flame graph."),
         table([tag(:th, "Endpoint"), *headings, tag(:th)], ranked.map { |name, sums| row(name, sums) })]
      end

      def row(name, sums)
        query = "?name=#{::Rack::Utils.escape(name)}"
        missed = sums.slow - sums.captured
        [tag(:td, link(name, "/endpoints/profile#{query}#flame")), number(sums.requests),
         number(sums.slow, missed.positive? ? tag(:small, "#{missed} not captured") : nil),
         *TIMES.keys.map { |column| time_cell(value(sums, column), @sums[column], sums.requests) },
         tag(:td, link("pprof", "/endpoints/profile.pb.gz#{query}"))]
      end

      def time_cell(nanoseconds, all, requests)
        return number("–", title: "Not measured. GVL waits need Ruby 3.2.") unless nanoseconds

        share = all.zero? ? 0 : 100.0 * nanoseconds / all
        number(time(nanoseconds / 1e9), tag(:small, "#{share.round(1)}% · #{time(nanoseconds / 1e9 / requests)} each"),
               tag(:span, class: "bar", style: "width: #{share.round}%"))
      end
    end
    private_constant :EndpointsPage
  end
end

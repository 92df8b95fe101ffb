# frozen_string_literal: true

require_relative "page"

module StackprofRs
  module Dashboard
    # Endpoints, ranked by what all of their requests cost.
    class EndpointsPage < Page
      TITLE = "Endpoints"
      COUNTS = { "requests" => "Requests", "slow" => "Slow" }.freeze
      TIMES = { "cpu" => "CPU", "wall" => "Wall", "gc" => "GC", "gvl_wait" => "GVL wait" }.freeze
      ALLOCATIONS = { "allocations" => "Allocations" }.freeze

      def initialize(base, windows, sort)
        super(base)
        @totals, @since = windows.totals
        @allocations = windows.allocations
        @all_objects = @allocations.values.sum(&:first)
        @columns = { **COUNTS, **TIMES, **(@allocations.empty? ? {} : ALLOCATIONS) }
        @sort = @columns.key?(sort) ? sort : "cpu"
        @sums = TIMES.keys.to_h { |column| [column, @totals.values.sum { |sums| value(sums, column).to_i }] }
      end

      private

      def value(sums, column) = sums[TIMES.key?(column) ? "#{column}_ns" : column]

      def rank(name, sums) = (ALLOCATIONS.key?(@sort) ? @allocations.dig(name, 0) : value(sums, @sort)).to_i

      def content
        return tag(:p, "No request has been counted yet.", class: "empty") if @totals.empty?

        ranked = @totals.sort_by { |name, sums| [-rank(name, sums), name] }
        headings = @columns.map do |column, title|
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
         (allocations_cell(*@allocations[name]) unless @allocations.empty?),
         tag(:td, link("pprof", "/endpoints/profile.pb.gz#{query}"))]
      end

      def time_cell(nanoseconds, all, requests)
        return number("–", title: "Not measured. GVL waits need Ruby 3.2.") unless nanoseconds

        share_cell(time(nanoseconds / 1e9), nanoseconds, all, time(nanoseconds / 1e9 / requests))
      end

      def allocations_cell(objects = nil, requests = 0)
        return number("–", title: "Not measured. Its requests were served without allocations: true.") unless objects

        share_cell(count(objects), objects, @all_objects, requests.zero? ? "–" : count(objects / requests))
      end

      def share_cell(text, part, all, each)
        share = all.zero? ? 0 : 100.0 * part / all
        number(text, tag(:small, "#{share.round(1)}% · #{each} each"),
               tag(:span, class: "bar", style: "width: #{share.round}%"))
      end

      def count(objects) = objects.to_s.gsub(/\B(?=(\d{3})+\z)/, ",")
    end
  end
end

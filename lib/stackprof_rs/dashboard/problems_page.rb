# frozen_string_literal: true

require_relative "page"
require_relative "problems"

module StackprofRs
  module Dashboard
    # What to fix first.
    class ProblemsPage < Page
      TITLE = "Problems"
      PATH = "/problems"
      MOST_ENDPOINTS = 5

      def initialize(tracker, base, query)
        super
        listing = tracker.archive.captures.listing
        @captures = listing.summaries
        @notices = Notices.new(tracker, listing)
        problems = Problems.in(@captures)
        @most = problems.first&.fetch(:seconds)
        @paging = Paging.new(problems, @query["page"])
      end

      def facts = { problems: @paging.rows, **@paging.facts, notices: @notices.to_a }

      private

      def content
        return [warnings(@notices), empty(why_none)] if @paging.rows.empty?

        since = @captures.filter_map { _1[:started_at] }.min
        [warnings(@notices),
         tag(:p, "What #{counted(@captures.size, "capture")}#{" since #{moment(since)}" if since} lost the most time ",
             "to. Times are estimates from samples, and leave out the requests that were not captured."),
         tag(:ol, @paging.rows.map { item(_1) }, class: "problems"), pager(@paging)]
      end

      def why_none
        return "No capture has a cause that stands out." if @captures.any?

        @notices.to_a.empty? ? "Nothing has been slow yet." : "There are no captures."
      end

      def item(problem)
        place = problem.values_at(:file, :line).compact.join(":")
        heading = tag(:h2, kind_name(problem[:kind]), (tag(:code, place) unless place.empty?))
        tag(:li, lost(problem), tag(:div, heading, tag(:p, problem[:remedy], class: "remedy"), evidence(problem)))
      end

      def lost(problem)
        tag(:div, tag(:b, "≈ #{time(problem[:seconds])}"), tag(:small, "in #{counted(problem[:captures], "capture")}"),
            bar(problem[:seconds], @most), class: "lost")
      end

      def evidence(problem)
        worst = link(problem[:summary], "/captures/#{problem[:worst][:id]}")
        tag(:dl, tag(:dt, "Worst"), tag(:dd, worst), tag(:dt, "In"), tag(:dd, endpoints(problem)),
            tag(:dt, "Last seen"), tag(:dd, problem[:last_seen_at] ? moment(problem[:last_seen_at]) : MISSING))
      end

      def endpoints(problem)
        names, kind = problem.values_at(:endpoints, :kind)
        links = names.first(MOST_ENDPOINTS).map { |endpoint| link(endpoint, address("/", endpoint:, kind:)) }
        links << link("#{names.size - MOST_ENDPOINTS} more", address("/", kind:)) if names.size > MOST_ENDPOINTS
        links.flat_map { [", ", _1] }.drop(1)
      end
    end
  end
end

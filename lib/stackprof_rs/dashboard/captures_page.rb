# frozen_string_literal: true

require_relative "page"

module StackprofRs
  module Dashboard
    # The slow requests and jobs of all workers, with their filters.
    class CapturesPage < Page
      TITLE = "Slow requests"
      PATH = "/"
      SHORTEST_QUEUE = 0.02
      SEARCHED = %i[path request_id job_id name id].freeze
      MARKS = { unfinished: ["unfinished", "Written while it was open. It is still running, or its process was killed"],
                asked_for: ["asked for", "Captured by ?profile=1"],
                was_fast: ["fast here", "Captured for its N+1, which more data would make slow"] }.freeze

      def initialize(tracker, base, query)
        super
        listing = tracker.archive.captures.listing
        @all = listing.summaries
        @notices = Notices.new(tracker, listing)
        @sort = @query["sort"] == "elapsed" ? "elapsed" : "time"
        @paging = Paging.new(sorted(@all.select { matches?(_1) }), @query["page"])
      end

      def facts = { captures: @paging.rows, **@paging.facts, notices: @notices.to_a }

      private

      def sorted(captures)
        captures.sort_by { [(@sort == "elapsed" ? _1[:elapsed] : _1[:started_at]).to_f, _1[:id]] }.reverse
      end

      def matches?(capture)
        endpoint, kind, text = @query.values_at("endpoint", "kind", "q")
        (!endpoint || capture[:name] == endpoint) && (!kind || capture[:findings].any? { _1[:kind] == kind }) &&
          (!text || capture.values_at(*SEARCHED).any? { folded(_1).include?(folded(text).strip) })
      end

      def folded(text) = Text.scrubbed(text).downcase

      def content
        threshold = @tracker.settings.slower_than
        slow = threshold.respond_to?(:call) ? "their threshold" : time(threshold.to_f)
        [warnings(@notices),
         tag(:p, "Requests that took longer than #{slow}, and slow jobs. To capture any other request, add ",
             tag(:code, "?profile=1"), " to it."),
         if @all.empty?
           empty(@notices.to_a.empty? ? "Nothing has been slow yet." : "There are no captures.")
         else
           list
         end]
      end

      def list
        return [filters, empty("No capture matches. ", link("Show them all", PATH))] if @paging.rows.empty?

        headings = [tag(:th, "Endpoint"), sorting("Took", "elapsed", @sort, class: "number"), tag(:th, "Main cause"),
                    tag(:th, "Outcome"), sorting("Began", "time", @sort), tag(:th)]
        [filters, table("captures", headings, @paging.rows.map { row(_1) }), pager(@paging)]
      end

      def filters
        kinds = @all.flat_map { |capture| capture[:findings].map { _1[:kind] }.uniq }
        tag(:form, menu("endpoint", "All endpoints", @all.filter_map { _1[:name] }, &:itself),
            menu("kind", "All causes", kinds) { kind_name(_1) },
            tag(:input, type: "search", name: "q", value: @query["q"], placeholder: "Path or request id",
                        "aria-label": "Search"),
            (tag(:input, type: "hidden", name: "sort", value: @sort) if @query["sort"]), tag(:button, "Filter"),
            (link("Clear", PATH) if @query.keys.intersect?(%w[endpoint kind q])),
            action: "#{@base}#{PATH}", autocomplete: "off")
      end

      # What the address asks for is offered even if no capture has it, so that the menu agrees with the list.
      def menu(name, any, values)
        chosen = @query[name]
        options = { **(chosen ? { chosen => 0 } : {}), **values.tally }.sort_by { _1.first.to_s }.map do |value, number|
          tag(:option, "#{yield value} (#{number})", value:, selected: ("" if value == chosen))
        end
        tag(:select, tag(:option, any, value: ""), options, name:, "aria-label": name.capitalize)
      end

      def row(capture)
        id = capture[:id]
        [tag(:td, link(capture[:name] || id, "/captures/#{id}"), mark(capture), notes(capture, :method, :path, :queue)),
         number(time(capture[:elapsed]), *asides(capture).map { tag(:small, _1) }),
         tag(:td, capture[:cause], kinds_in(capture), class: "cause"), outcome(capture),
         tag(:td, capture[:started_at]&.then { moment(_1) }, notes(capture, :request_id, :job_id), class: "began"),
         tag(:td, link("pprof", "/captures/#{id}.pb.gz"), class: "links")]
      end

      def outcome(capture) = tag(:td, capture[:status], tag(:small, capture[:error]), class: "outcome")

      def mark(capture)
        text, reason = MARKS.find { |key, _| capture[key] }&.last
        text && tag(:span, text, class: "mark", title: reason)
      end

      def notes(capture, *keys) = capture.values_at(*keys).compact.join(" ").then { tag(:small, _1, title: _1) }

      def kinds_in(capture)
        kinds = capture[:findings].map { _1[:kind] }.uniq
        tag(:small, kinds.map { |kind| link(kind_name(kind), changed(kind:), class: "kind") })
      end

      def asides(capture)
        [("after #{time(capture[:queued])} in the queue" if capture[:queued]&.>=(SHORTEST_QUEUE)),
         ("and streaming on" if capture[:still_streaming]), ("when last seen" if capture[:unfinished])].compact
      end
    end
  end
end

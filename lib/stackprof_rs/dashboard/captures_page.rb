# frozen_string_literal: true

require_relative "page"

module StackprofRs
  module Dashboard
    # The slow requests and jobs of all workers, newest first.
    class CapturesPage < Page
      TITLE = "Slow requests"
      SHORTEST_QUEUE_NS = 20_000_000

      def initialize(base, summaries, settings)
        super(base)
        @summaries = summaries
        @settings = settings
      end

      private

      def content
        slow = @settings.slower_than.respond_to?(:call) ? "their threshold" : time(@settings.slower_than.to_f)
        introduction = tag(:p, "Requests that took longer than #{slow}, and slow jobs. To capture any other, add ",
                           tag(:code, "?profile=1"), " to it.")
        return [introduction, tag(:p, "Nothing has been slow yet.", class: "empty")] if @summaries.empty?

        headings = [tag(:th, "Endpoint"), tag(:th, "Took", class: "number"), tag(:th, "Main cause"),
                    tag(:th, "Outcome"), tag(:th, "Began"), tag(:th)]
        [introduction, table(headings, @summaries.map { |id, summary| row(id, summary) })]
      end

      def notes(metadata, *keys) = tag(:small, metadata.values_at(*keys).compact.join(" "))

      def asides(about)
        queued = about[:queued_ns]
        [("after #{time(queued / 1e9)} in the queue" if queued.is_a?(Integer) && queued >= SHORTEST_QUEUE_NS),
         ("and streaming on" if about[:still_streaming])].compact
      end

      def row(id, summary)
        about = summary.metadata
        [tag(:td, link(about[:name] || id, "/captures/#{id}"), notes(about, :method, :path, :queue)),
         number(time(summary.elapsed), *asides(about).map { tag(:small, _1) }),
         tag(:td, summary.cause, class: "cause"),
         tag(:td, about[:error] || about[:status]),
         tag(:td, summary.started_at && moment(summary.started_at), notes(about, :request_id, :job_id)),
         tag(:td, link("pprof", "/captures/#{id}.pb.gz"))]
      end
    end
  end
end

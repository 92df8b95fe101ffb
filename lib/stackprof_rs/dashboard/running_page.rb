# frozen_string_literal: true

require_relative "../live/siblings"
require_relative "../live/wording"
require_relative "page"

module StackprofRs
  module Dashboard
    # The requests and jobs that this machine's workers are in the middle of.
    class RunningPage < Page
      TITLE = "Running"
      PATH = "/running"
      Words = Live::Wording
      NOT_LISTENING = "This page asks each worker through its socket, and this one has none. Remove listen: false " \
                      "or STACKPROF_RS_LISTEN=0, or see the app's log for why it could not make one."

      def initialize(tracker, base, query)
        super
        @siblings = Live::Siblings.new
        own = @siblings.requests.select { _1[:folder] == Text.scrubbed(tracker.settings.path) }
        @paging = Paging.new(own.map { _1.except(:folder) }.sort_by { -_1[:seconds] }, @query["page"])
      end

      def facts = { running: @paging.rows, **@paging.facts, notices: }

      private

      def notices
        return ["This page #{Extension.linux_obstacle}."] if Extension.linux_obstacle
        return [NOT_LISTENING] unless Live::Siblings.listening?

        @siblings.silent.map { "Process #{_1} did not answer, so any requests of its own are missing." }
      end

      def content
        return warnings(notices) unless Live::Siblings.listening?

        [warnings(notices),
         tag(:p, "Requests and jobs in flight on this machine at #{moment(Clock.time)}. ",
             "For all threads of a process, run ", tag(:code, "stackprof-rs dump PID"), "."),
         @paging.rows.empty? ? empty("Nothing is in flight.") : list]
      end

      def list
        headings = [tag(:th, "Endpoint"), tag(:th, "Age", class: "number"), tag(:th, "Now at"), tag(:th, "Process"),
                    tag(:th)]
        [table("captures running", headings, @paging.rows.map { row(_1) }), pager(@paging)]
      end

      def row(request)
        address = request.values_at(:method, :path).compact.join(" ")
        [tag(:td, tag(:b, request[:name]), tag(:small, address, title: address)), number(time(request[:seconds])),
         tag(:td, Words.present_line(request), tag(:small, Words.state(request)), class: "cause"),
         tag(:td, "pid #{request[:pid]}"),
         tag(:td, request[:capture]&.then { link("capture so far", "/captures/#{_1}") }, class: "links")]
      end
    end
  end
end

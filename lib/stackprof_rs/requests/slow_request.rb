# frozen_string_literal: true

require_relative "cheap_counters"
require_relative "n_plus_one_log"
require_relative "spans"

module StackprofRs
  module Requests
    # A request or job that is to be captured, as the extension describes it.
    class SlowRequest
      LONGEST_TEXT = 300

      def initialize(facts, development:)
        @facts = facts
        @development = development
        @unit = facts[:unit] || Unit.new
        @labels = Labels.with(facts[:labels], { "endpoint" => facts[:endpoint].freeze })
        @counters = (@unit.collector&.stop unless facts[:unfinished]) || CheapCounters.of(*facts[:counts])
      end

      # The profile is made later, off the request's thread. False if too many captures are waiting.
      def store(archive, settings)
        id = @facts[:id] || CaptureFolder.new_id
        make = profile_maker
        return archive.store_unfinished(settings, id, @facts[:unfinished], &make) if @facts[:unfinished]

        archive.store(settings, id, @labels, @counters, promised: @facts[:asked_for]) do
          profile = make.call
          profile if (@development && NPlusOneLog.tell(profile)) || @facts[:slow] || @facts[:asked_for]
        end
      end

      def inspect = "#<#{self.class}>"

      private

      def profile_maker
        call, spans = @facts.values_at(:call, :spans)
        thread_names = Watcher.thread_names(@facts[:thread])
        metadata = self.metadata
        proc { Watcher.profile(call, thread_names, @labels, Spans.new(spans).to_a, metadata) }
      end

      def metadata
        { name: @facts[:endpoint], **request, **@unit.details, **{ error: @facts[:error]&.name }.compact,
          still_streaming: @facts[:still_streaming] || nil, counters: @counters.to_h,
          **Spans.losses(*@facts[:dropped]), queued_ns: @facts[:queued_ns],
          small_database: @development || nil, **reasons }
      end

      def reasons
        { asked_for: @facts[:asked_for], was_fast: !@facts[:slow], unfinished: !@facts[:unfinished].nil? }
          .select { |_, holds| holds }
      end

      # Never its query string, headers or body.
      def request
        return {} unless @facts[:request]

        verb, path, status, request_id = @facts[:request]
        { method: verb, path:, status:, request_id: request_id&.to_s&.byteslice(0, LONGEST_TEXT) }
      end
    end
  end
end

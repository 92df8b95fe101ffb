# frozen_string_literal: true

module StackprofRs
  module Requests
    # Listens to ActiveSupport::Notifications on behalf of the unit that is running.
    module Notifications
      # Names a request as soon as it has been routed.
      module Routing
        def self.start(_event, _id, payload)
          unit = Unit.current
          return unless unit && !unit.named? && payload.is_a?(Hash)

          unit.name = Spans.action(payload[:controller], payload[:action])
        end

        def self.finish(_event, _id, _payload) = nil
      end

      # Times events by the real clock, since ActiveSupport's own timing follows a mocked one.
      class Timer
        # The block gets a unit's Spans, the times in nanoseconds, the payload and the event's name.
        def initialize(&add)
          @add = add
        end

        def start(_event, _id, payload) = Unit.current&.spans&.open(payload)

        def finish(event, _id, payload)
          spans = Unit.current&.spans or return
          start_ns = spans.close(payload)
          @add.call(spans, start_ns, Native.monotonic_ns, payload, event) if start_ns && payload.is_a?(Hash)
        end

        # For an event that was timed on another thread, as a query of `load_async` is.
        def publish(event, *arguments)
          start, finish, _id, payload = arguments
          spans = Unit.current&.spans
          times = spans.times_of(start, finish) if spans && payload.is_a?(Hash)
          @add.call(spans, *times, payload, event) if times
        end
      end

      SPANS = {
        "sql.active_record" => Timer.new { |spans, start, finish, payload| spans.add_query(start, finish, payload) },
        /\Arender_(template|layout|partial|collection)\.action_view\z/ => Timer.new do |spans, start, finish, payload|
          spans.add(:view, start, finish, payload[:identifier], nil, nil)
        end,
        # Not the key, which may be a session's id.
        /\Acache_\w+\.active_support\z/ => Timer.new do |spans, start, finish, payload, event|
          spans.add(:cache, start, finish, event, payload[:hit], nil)
        end,
        "process_action.action_controller" => Timer.new do |spans, start, finish, payload|
          spans.add(:controller, start, finish, payload[:controller], payload[:action], nil)
        end
      }.freeze

      @mutex = Mutex.new
      @wanted = {}.compare_by_identity
      @subscribers = {}

      class << self
        def subscribe(tracker, spans:)
          update { @wanted[tracker] = { "start_processing.action_controller" => Routing, **(spans ? SPANS : {}) } }
        end

        def unsubscribe(tracker) = update { @wanted.delete(tracker) }

        private

        # Trackers share the subscriptions, or each event would be recorded twice.
        def update
          return unless defined?(::ActiveSupport::Notifications)

          @mutex.synchronize do
            yield
            wanted = @wanted.values.reduce({}, :merge)
            (@subscribers.keys - wanted.keys).each { |events| notifier.unsubscribe(@subscribers.delete(events)) }
            wanted.each { |events, listener| @subscribers[events] ||= notifier.subscribe(events, listener) }
          end
        end

        def notifier = ::ActiveSupport::Notifications
      end
    end
  end
end

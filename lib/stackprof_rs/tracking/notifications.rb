# frozen_string_literal: true

module StackprofRs
  module Tracking
    # Listens to ActiveSupport::Notifications on behalf of the unit that is running.
    module Notifications
      # Names a request as soon as it has been routed.
      module Routing
        def self.start(_event, _id, payload)
          unit = Unit.current
          unit.name = "#{payload[:controller]}##{payload[:action]}" if unit && !unit.named?
        rescue StandardError => e
          Log.seldom("cannot name an endpoint", e)
        end

        def self.finish(_event, _id, _payload) = nil
      end

      # Each gets a unit's Spans, the times in seconds, the payload and the event's name.
      SPANS = {
        "sql.active_record" => proc do |spans, start, finish, payload|
          name = payload[:cached] ? "CACHE" : payload[:name] || "SQL"
          spans.add("sql", start, finish, name, payload[:sql], payload[:connection].class)
        end,
        /\Arender_(template|layout|partial|collection)\.action_view\z/ => proc do |spans, start, finish, payload|
          spans.add("view", start, finish, payload[:identifier], nil, nil)
        end,
        # Not the key, which may be a session's id.
        /\Acache_\w+\.active_support\z/ => proc do |spans, start, finish, payload, event|
          spans.add("cache", start, finish, event[/\w+/], payload[:hit], nil)
        end,
        "process_action.action_controller" => proc do |spans, start, finish, payload|
          spans.add("controller", start, finish, "#{payload[:controller]}##{payload[:action]}", nil, nil)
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
            wanted.each { |events, listener| @subscribers[events] ||= listen(events, listener) }
          end
        end

        # ActiveRecord times its queries this way too, so one more such subscriber costs only its call.
        def listen(events, listener)
          return notifier.subscribe(events, listener) unless listener.is_a?(Proc)

          notifier.monotonic_subscribe(events) do |event, start, finish, _id, payload|
            spans = Unit.current&.spans
            listener.call(spans, start, finish, payload, event) if spans && start.is_a?(Float)
          rescue StandardError => e
            Log.seldom("cannot record a span", e)
          end
        end

        def notifier = ::ActiveSupport::Notifications
      end
    end
  end
end

# frozen_string_literal: true

module StackprofRs
  module Tracking
    # Listens to ActiveSupport::Notifications on behalf of the unit that is running.
    module Notifications
      # Has `start` and `finish`, so that ActiveSupport makes no Event for it.
      class Listener
        def initialize(&close)
          @close = close
        end

        def start(_event, _id, _payload) = Unit.current&.spans&.open

        def finish(event, _id, payload)
          spans = Unit.current&.spans or return
          @close.call(spans, payload, event)
        rescue StandardError => e
          Log.seldom("cannot record a span", e)
        end
      end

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

      SPANS = {
        "sql.active_record" => Listener.new do |spans, payload|
          name = payload[:cached] ? "CACHE" : payload[:name] || "SQL"
          spans.close("sql", name, payload[:sql], payload[:connection].class)
        end,
        /\Arender_(template|layout|partial|collection)\.action_view\z/ => Listener.new do |spans, payload|
          spans.close("view", payload[:identifier])
        end,
        # Not the key, which may be a session's id.
        /\Acache_\w+\.active_support\z/ => Listener.new do |spans, payload, event|
          spans.close("cache", event[/\w+/], payload[:hit])
        end,
        "process_action.action_controller" => Listener.new do |spans, payload|
          spans.close("controller", "#{payload[:controller]}##{payload[:action]}")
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
            notifier = ::ActiveSupport::Notifications
            (@subscribers.keys - wanted.keys).each { |events| notifier.unsubscribe(@subscribers.delete(events)) }
            wanted.each { |events, listener| @subscribers[events] ||= notifier.subscribe(events, listener) }
          end
        end
      end
    end
  end
end

# frozen_string_literal: true

module StackprofRs
  module Requests
    # Subscribes the extension's listeners to ActiveSupport::Notifications, while some tracker wants them.
    module Notifications
      # This one also names the request.
      NAMING = { "process_action.action_controller" => :Controller }.freeze
      SPANS = {
        "sql.active_record" => :Query,
        /\Arender_(template|layout|partial|collection)\.action_view\z/ => :View,
        /\Acache_\w+\.active_support\z/ => :Cache
      }.freeze

      @mutex = Mutex.new
      @wanted = {}.compare_by_identity
      @subscribers = {}

      class << self
        def subscribe(tracker, spans:) = update { @wanted[tracker] = spans ? { **NAMING, **SPANS } : NAMING }

        def unsubscribe(tracker) = update { @wanted.delete(tracker) }

        private

        # Trackers share the subscriptions, or each event would be recorded twice.
        def update
          return unless defined?(::ActiveSupport::Notifications)

          @mutex.synchronize do
            yield
            wanted = @wanted.values.reduce({}, :merge)
            (@subscribers.keys - wanted.keys).each { |events| notifier.unsubscribe(@subscribers.delete(events)) }
            wanted.each { |events, name| @subscribers[events] ||= notifier.subscribe(events, listener(name)) }
          end
        end

        def listener(name) = Native::Listeners.const_get(name)

        def notifier = ::ActiveSupport::Notifications
      end
    end
  end
end

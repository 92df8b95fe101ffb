# frozen_string_literal: true

module StackprofRs
  module Requests
    # Subscribes the extension's listeners to ActiveSupport::Notifications, while some tracker or watch wants them.
    module Notifications
      # This one also names the request.
      NAMING = { "process_action.action_controller" => :Controller }.freeze
      SPANS = {
        "sql.active_record" => :Query,
        "render_partial.action_view" => :Partial,
        /\Arender_(template|layout|collection)\.action_view\z/ => :View,
        /\Acache_\w+\.active_support\z/ => :Cache
      }.freeze
      # From Rails 7.2 on, a query's own event has its count of rows.
      RECORDS = { "instantiation.active_record" => :Records }.freeze

      @mutex = Mutex.new
      @wanted = {}.compare_by_identity
      @subscribers = {}

      class << self
        def subscribe(tracker, spans:) = update { @wanted[tracker] = spans ? { **NAMING, **for_spans } : NAMING }

        def subscribe_watch(watch) = update { @wanted[watch] = for_spans }

        def unsubscribe(owner) = update { @wanted.delete(owner) }

        private

        def for_spans
          version = ::ActiveRecord::VERSION if defined?(::ActiveRecord::VERSION)
          version && ([version::MAJOR, version::MINOR] <=> [7, 2]).negative? ? { **SPANS, **RECORDS } : SPANS
        end

        # All share the subscriptions, or each event would be recorded twice.
        def update
          return unless defined?(::ActiveSupport::Notifications)

          @mutex.synchronize do
            yield
            Native.listen_for_watches(@wanted.keys.any?(Watch))
            wanted = @wanted.values.reduce({}, :merge)
            (@subscribers.keys - wanted.keys).each { |events| notifier.unsubscribe(@subscribers.delete(events)) }
            wanted.each { |events, name| @subscribers[events] ||= notifier.subscribe(events, listener(name)) }
          end
        rescue ThreadError
          # A trap handler may start or stop a watch, but may not lock. A listener that stays does no harm.
          nil
        end

        def listener(name) = Native::Listeners.const_get(name)

        def notifier = ::ActiveSupport::Notifications
      end
    end
  end
  private_constant :Requests
end

# frozen_string_literal: true

require_relative "../rails/pool_waits"
require_relative "archive"
require_relative "notifications"
require_relative "slow_request"
require_relative "unit"

module StackprofRs
  module Requests
    # One middleware's hold on the sampler. It starts at the first request, so that a server may fork before then.
    class Tracker
      # `native` runs the requests and jobs.
      attr_reader :settings, :archive, :native

      def initialize(settings)
        @settings = settings
        @archive = Archive.at(settings.path)
        @mutex = Mutex.new
        @watcher = nil
        @native = Native::Tracker.new(self, settings.rules)
        PoolWaits.follow
      end

      # Also starts afresh in a forked child.
      def start
        Interrupts.deferred { @mutex.synchronize { start_sampling } } unless native.started?
        self
      end

      def stop
        archive.flush
        Interrupts.deferred do
          native.stop
          @mutex.synchronize { @watcher.tap { @watcher = nil } }&.close
          Notifications.unsubscribe(self)
          archive.stop
        end
      end

      # The extension calls this, with interrupts deferred, for a request that was slow, was asked for, or in
      # development may hold an N+1.
      def capture(facts)
        captured = facts[:call] && SlowRequest.new(facts, development: Settings.development?).store(archive, settings)
        return archive.count_captured(facts[:endpoint]) if captured && facts[:slow]

        Log.seldom("some slow requests or jobs were not captured; see max_per_minute") if facts[:slow]
      rescue StandardError => e
        Log.seldom("cannot record a request or job", e)
      end

      # The extension calls this for an endpoint's name that is neither a String nor a Symbol.
      def text_of(name) = Text.of(name)

      private

      def start_sampling
        archive.start(settings)
        Notifications.subscribe(self, spans: settings.spans)
        @watcher ||= Watcher.start(Options.new({ **settings.sampling, **settings.kernel }))
        native.start({ watcher: @watcher.id, endpoints: archive.sums, under_rails: defined?(::ActionDispatch),
                       active_record: defined?(::ActiveRecord), development: Settings.development? })
      end
    end
  end
end

# frozen_string_literal: true

require_relative "../rails/pool_waits"
require_relative "archive"
require_relative "notifications"
require_relative "slow_request"
require_relative "unit"

module StackprofRs
  module Requests
    # One middleware's hold on the sampler. It samples from the first request on, so that a server may fork before then.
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
        @listener = nil
        listen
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
          @listener.tap { @listener = nil }&.stop
          archive.stop
        end
      end

      # The extension calls this, with interrupts deferred, for a request that was slow, hangs, was asked for, or in
      # development may hold an N+1.
      def capture(facts)
        withdraw_unless_wanted(**facts)
        captured = facts[:call] && SlowRequest.new(facts, development: Settings.development?).store(archive, settings)
        count(facts[:endpoint], captured) if facts[:slow] && !facts[:unfinished]
      rescue StandardError => e
        Log.seldom("cannot record a request or job", e)
      end

      # The extension calls this for an endpoint's name that is neither a String nor a Symbol.
      def text_of(name) = Text.of(name)

      private

      def withdraw_unless_wanted(id:, slow:, asked_for:, **) = (archive.withdraw(id) if id && !slow && !asked_for)

      def count(endpoint, captured)
        return archive.count_captured(endpoint) if captured

        Log.seldom("some slow requests or jobs were not captured, because too many came at once; see max_per_minute")
      end

      def listen
        @listener ||= Listener.send(:start_if, settings.listen) # rubocop:disable Naming/MemoizedInstanceVariableName
      end

      def start_sampling
        listen
        archive.start(settings)
        Notifications.subscribe(self, spans: settings.spans)
        @watcher ||= Watcher.start(Options.new({ **settings.sampling, **settings.kernel }))
        native.start({ watcher: @watcher.id, endpoints: archive.sums, under_rails: defined?(::ActionDispatch),
                       active_record: defined?(::ActiveRecord), development: Settings.development? })
      end
    end
  end
end

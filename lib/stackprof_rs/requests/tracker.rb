# frozen_string_literal: true

require_relative "archive"
require_relative "notifications"
require_relative "unit"

module StackprofRs
  module Requests
    # One middleware's hold on the sampler. It starts at the first unit, so that a server may fork before then.
    class Tracker
      LAST_UNIT = :stackprof_rs_last_unit
      # For a request that asks for its own profile, which may be a short one.
      CLOSE_FREQUENCY = 1999

      attr_reader :settings, :archive

      def initialize(settings)
        @settings = settings
        @archive = Archive.at(settings.path)
        @mutex = Mutex.new
        @watcher = nil
        @allowance = settings.max_per_minute
        @allowed_at = Clock.now
      end

      # Nil inside another unit, and in a Ractor. The caller defers interrupts until it has the unit in hand.
      def begin_unit(endpoint, closely: false)
        return if Unit.current || !Native.home_ractor?

        watcher = start
        # Its body was never closed, so nobody knows when it ended.
        Thread.current[LAST_UNIT]&.abandon
        scope = Native.free_scope(watcher.id) or return
        watcher = new_watcher(0, frequency: CLOSE_FREQUENCY) if closely
        (Thread.current[LAST_UNIT] = Unit.new(self, scope, watcher, endpoint)).tap(&:start)
      end

      def start
        archive.start(settings)
        @watcher || @mutex.synchronize do
          Notifications.subscribe(self, spans: settings.spans)
          @watcher ||= new_watcher(settings.usual_threshold_ns)
        end
      end

      def release(watcher) = (watcher.close unless watcher.equal?(@watcher))

      def stop
        archive.flush
        Interrupts.deferred do
          @mutex.synchronize { @watcher.tap { @watcher = nil } }&.close
          Notifications.unsubscribe(self)
          archive.stop
        end
      end

      # Whether another capture would be within `max_per_minute`.
      def may_capture?
        return true if @allowance >= 1

        refill
        @allowance >= 1
      end

      def count_capture
        refill
        @allowance -= 1
      end

      private

      def new_watcher(shortest_call_ns, **options)
        Watcher.start(shortest_call_ns, Options.new({ **settings.sampling, **settings.kernel, **options }))
      end

      def refill
        now = Clock.now
        @allowance = [@allowance + ((now - @allowed_at) * settings.max_per_minute / 60), settings.max_per_minute].min
        @allowed_at = now
      end
    end
  end
end

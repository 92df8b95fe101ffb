# frozen_string_literal: true

require_relative "endpoint_windows"

module StackprofRs
  module Requests
    # Fills this process's next window: it samples all threads, and adds up each endpoint's clocks.
    class EndpointRecorder
      MOST_ENDPOINTS = 1000
      OTHER_ENDPOINTS = "(other)"
      MAX_MEMORY = 32 << 20
      # In seconds: after the last request, under steady load, and with no requests at all.
      WINDOW_WHEN_QUIET = 2
      WINDOW_WHEN_BUSY = 15
      WINDOW_WHEN_IDLE = 300

      def initialize(windows, settings)
        @windows = windows
        @mutex = Mutex.new
        @names = {}
        @totals = {}
        @opened_at = Clock.now
        @busy = false
        @subscription = Native::Subscription.new(false, true)
        options = { **settings.sampling, **settings.memory.slice(:allocations), max_memory: MAX_MEMORY }
        Options.new(options).start(@subscription)
      end

      # The name to count it under. Visitors can make up any number of paths.
      def admit(endpoint)
        @names.fetch(endpoint) do
          @names.size < MOST_ENDPOINTS ? @names[endpoint] = Text.scrubbed(endpoint).freeze : OTHER_ENDPOINTS
        end
      end

      # `times` is wall, CPU, GC and GVL wait.
      def count(endpoint, times, slow, captured)
        Log.seldom("some slow requests or jobs were not captured; see max_per_minute") if slow && !captured
        @mutex.synchronize { totals_of(endpoint).count(1, slow ? 1 : 0, slow && captured ? 1 : 0, times) }
        @busy = true
      end

      def write_if_due
        window = @busy ? WINDOW_WHEN_BUSY : WINDOW_WHEN_QUIET
        @busy = false
        write if Clock.now - @opened_at >= (@totals.empty? ? WINDOW_WHEN_IDLE : window)
      end

      def write_if_counted = (write unless @totals.empty?)

      def stop = @subscription.stop

      private

      def totals_of(endpoint) = @totals[endpoint] ||= EndpointWindows::Totals.zero

      def write
        totals = @mutex.synchronize { @totals.tap { @totals = {} } }
        @opened_at = Clock.now
        metadata = { "endpoints" => totals.map { |name, sums| [name, *sums] } }
        @windows.write(@subscription.serialize(metadata).last)
      rescue Error, SystemCallError => e
        Log.seldom("cannot store the endpoints' samples", e)
      end
    end
  end
end

# frozen_string_literal: true

require_relative "endpoint_windows"

module StackprofRs
  module Requests
    # Fills this process's next window: it samples all threads, adds up each endpoint's clocks, and notes the memory.
    class EndpointRecorder
      MAX_MEMORY = 32 << 20
      # In seconds: after the last request, under steady load, and with no requests at all.
      WINDOW_WHEN_QUIET = 2
      WINDOW_WHEN_BUSY = 15
      WINDOW_WHEN_IDLE = 300
      # How many seconds to wait for another thread's write.
      LONGEST_WRITE = 3

      # Where the extension adds up the requests.
      attr_reader :sums

      def initialize(windows, heap, settings)
        @windows = windows
        @heap = heap
        @started_ns = Native.unix_ns
        @sums = Native::Endpoints.new
        @opened_at = Clock.now
        @requests = 0
        @writers = []
        @subscription = Native::Subscription.new(false, true)
        options = { **settings.sampling, **settings.memory.slice(:allocations), max_memory: MAX_MEMORY }
        Options.new({ **options, frequency: settings.background_frequency }).start(@subscription)
      end

      def write_if_due
        before = @requests
        @requests = sums.requests
        window = @requests > before ? WINDOW_WHEN_BUSY : WINDOW_WHEN_QUIET
        write if Clock.now - @opened_at >= (sums.empty? ? WINDOW_WHEN_IDLE : window)
      end

      def write_if_counted = (write unless sums.empty?)

      # A thread that is writing has taken the sums, which are then neither here nor on disk. This polls, because a trap
      # handler may not lock.
      def wait_for_other_writers
        deadline = Clock.now + LONGEST_WRITE
        sleep 0.002 while (@writers - [Thread.current]).any?(&:alive?) && Clock.now < deadline
      end

      # With `heap`, the window has a reading of the heap whether or not one is due.
      def write(heap: false)
        @writers << Thread.current
        @opened_at = Clock.now
        memory = { "pid" => Native.pid, "started_ns" => @started_ns, **@heap.reading(now: heap),
                   "rss" => Native.resident_bytes }
        @windows.write(@subscription.serialize({ "endpoints" => sums.take, "memory" => memory }).last)
      rescue Error, SystemCallError => e
        Log.seldom("cannot store the endpoints' samples", e)
      ensure
        @writers.delete(Thread.current)
      end

      def stop
        sums.close
        @subscription.stop
      end
    end
  end
end

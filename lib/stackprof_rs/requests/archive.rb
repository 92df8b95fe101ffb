# frozen_string_literal: true

require_relative "../runtime/background"
require_relative "capture_folder"
require_relative "capture_queue"
require_relative "endpoint_recorder"
require_relative "heap_recorder"
require_relative "scrapes"

module StackprofRs
  module Requests
    # This process's dealings with one folder, which it shares with the other workers.
    class Archive
      # A body that streams for longer than this is recorded as it stands.
      LONGEST_STREAM = 30
      # How many seconds `stop` waits for a tick that has begun.
      LONGEST_TICK = 3

      @all = {}
      @mutex = Mutex.new

      def self.at(path) = Interrupts.deferred { @mutex.synchronize { @all[path] ||= new(path) } }

      attr_reader :captures, :windows, :heap, :scrapes

      def initialize(path)
        @captures = CaptureFolder.new(path)
        @windows = EndpointWindows.new(File.join(path, "endpoints"))
        @heap = HeapRecorder.new
        @scrapes = Scrapes.new(File.join(path, "scrapes"), heap)
        @mutex = Mutex.new
        @ticks = @queue = @endpoints = nil
      end

      # Also starts afresh in a forked child, whose threads have stayed behind.
      def start(settings)
        return if running?

        @mutex.synchronize do
          next if running?

          @ticks&.cancel(0)
          @endpoints&.stop
          @endpoints = EndpointRecorder.new(windows, heap, settings)
          heap.start(settings)
          @queue = CaptureQueue.new
          @ticks = Background.every(1) { tick(settings) }
          write_at_exit
        end
      end

      def stop
        @mutex.synchronize do
          @ticks&.cancel(LONGEST_TICK)
          [@queue, @endpoints, heap].compact.each(&:stop)
        end
      end

      # Writes all that this process holds, or gives up after a while.
      def flush
        return unless running?

        @queue.drain
        Interrupts.deferred { @endpoints.write_if_counted }
        @endpoints.wait_for_other_writers
      end

      def note_memory = (Interrupts.deferred { @endpoints.write(heap: true) } if running?)

      def sums = @endpoints.sums

      def count_captured(endpoint) = sums.count_captured(endpoint)

      def can_promise? = @queue.can_promise?

      # The block makes the profile, off the caller's thread, or nil to store nothing. False if too many are waiting.
      # `promised` is for a capture that was asked for while `can_promise?` held.
      def store(settings, id, labels, counters, promised:)
        @queue.push(promised:) do
          profile = yield or next
          capture = Capture.new(profile, labels:, counters:, path: write(id, profile, settings))
          # The callback could hold up the exit for any time.
          settings.on_capture&.call(capture) unless OwnThread.exiting?
        end
      end

      # The same for a request that is still open. Once it has ended, its whole capture may already be in the queue.
      def store_unfinished(settings, id, request)
        @queue.push do
          captures.write(id, yield, settings) if Native.unrecorded?(request)
        rescue Error, SystemCallError => e
          Log.seldom("cannot store a capture", e)
        end
      end

      # For a request that seemed to hang, until a callable gave it a longer threshold.
      def withdraw(id) = @queue.push { FileUtils.rm_f(captures.file(id)) }

      private

      def running? = @ticks&.scheduled?

      def write(id, profile, settings)
        captures.write(id, profile, settings)
      rescue Error, SystemCallError => e
        sums.count_unwritten(profile.metadata[:name]) unless profile.metadata[:was_fast]
        Log.seldom("cannot store a capture", e)
      end

      def tick(settings)
        Interrupts.deferred { Native.cut_streams(Duration.ns(LONGEST_STREAM)) }
        Interrupts.deferred { Native.capture_hanging }
        scrapes.answer_others(settings)
        @endpoints.write_if_due
      end

      def write_at_exit
        @write_at_exit ||= at_exit { flush }
      end
    end
  end
end

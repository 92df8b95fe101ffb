# frozen_string_literal: true

require_relative "../runtime/pause"

module StackprofRs
  module Export
    # A failure to deliver that may pass. `pause` is how long the server asked us to wait, if it did.
    class Unavailable < Error
      attr_reader :pause

      def initialize(message, pause = nil)
        super(message)
        @pause = pause
      end
    end

    # A bounded queue of windows, and the thread that delivers them in order. It takes no Mutex, for trap handlers.
    class Outbox
      Window = Struct.new(:start, :finish, :pprof)
      MOST_WINDOWS = 64
      MOST_BYTES = 16 << 20
      PAUSES = (0.5..60.0)

      # The seconds of CPU time that delivering has used.
      attr_reader :cpu

      def initialize(destination, windows)
        @destination = destination
        @queued = windows
        @bell = Thread::Queue.new
        @counts = { delivered: 0, dropped: 0, retries: 0 }
        @cpu = @earlier_cpu = 0
        @current = @last_error = nil
        @hurry = @pausing = @busy = false
        @thread = OwnThread.new("export") { work }
        @thread.start
      end

      def queued = @queued.dup

      def stats = { **@counts, queued: @queued.size + (@current ? 1 : 0), last_error: @last_error }

      def push(window)
        @queued << window
        drop("the queue is full") while overfull? && @queued.shift
        @bell << true if @bell.empty?
        # Something may have killed the thread.
        @thread.start
      end

      # Whether all that is queued, and what the block adds, was delivered in time. The time begins after the block:
      # on a busy machine, building a window can take all of it.
      def drain(seconds)
        dropped = @counts[:dropped]
        yield
        deadline = Clock.now + seconds
        @hurry = true
        @thread.wake if @pausing
        sleep 0.002 until idle? || Clock.now >= deadline
        idle? && dropped == @counts[:dropped]
      end

      def close
        @thread.retire
        @thread.join(0.1)
        (@queued.size + (@current ? 1 : 0)).times { drop("export has stopped") }
        @queued.clear
        @current = nil
      end

      private

      def idle? = @queued.empty? && !@busy

      def overfull? = @queued.size > MOST_WINDOWS || (@queued.size > 1 && @queued.sum { _1.pprof.size } > MOST_BYTES)

      def work
        @earlier_cpu = @cpu
        drop("the thread that was delivering it was killed") if @current
        loop do
          @busy = true
          deliver(@current) while (@current = @queued.shift)
          @busy = false
          @bell.pop
        end
      end

      def deliver(window)
        @destination.parts(window).each { |part| persist(window) { @destination.deliver(window, part) } }
        @counts[:delivered] += 1
      rescue StandardError => e
        @last_error = e.message
        drop("it could not be delivered", e)
      ensure
        @cpu = @earlier_cpu + Clock.thread_cpu
      end

      # Tries until the window is too old, or is the oldest of a full queue.
      def persist(window)
        (0..).each do |attempt|
          @hurry = false
          return yield
        rescue Unavailable => e
          raise if @queued.size >= MOST_WINDOWS || @destination.too_old?(window)

          @last_error = e.message
          Log.seldom("cannot export to #{@destination}, and will try again", e)
          @counts[:retries] += 1
          pause(e.pause || (rand(0.5..1.0) * (2**[attempt, 6].min)))
        end
      end

      # A flush cuts it short.
      def pause(seconds)
        @cpu = @earlier_cpu + Clock.thread_cpu
        @pausing = true
        Pause.for(seconds.clamp(PAUSES)) { @hurry }
      ensure
        @pausing = false
      end

      # A generator of our own, so that a program that seeds Ruby's gets the numbers it expects.
      def rand(range) = Random.new.rand(range)

      def drop(reason, cause = nil)
        @counts[:dropped] += 1
        Log.seldom("a profile for #{@destination} was dropped: #{reason}", cause)
      end
    end
  end
end

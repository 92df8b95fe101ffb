# frozen_string_literal: true

require_relative "pause"

module StackprofRs
  # Two threads: one takes jobs from a bounded queue, and one runs a block every second.
  class Background
    MOST_JOBS = 64
    LONGEST_DRAIN = 3
    # A thread variable that marks the gem's threads.
    OWN = :stackprof_rs

    # Whatever goes wrong there is logged. Ruby can always end it at exit, whatever the thread that made it deferred.
    def self.thread(name, &work)
      thread = Thread.new { Thread.handle_interrupt(Object => :immediate) { logging(&work) } }
      thread.name = "stackprof_rs #{name}"
      thread.thread_variable_set(OWN, true)
      # Tells Puma not to warn of it.
      thread.thread_variable_set(:fork_safe, true)
      thread
    end

    def self.logging
      yield
    rescue StandardError, ScriptError, SystemStackError, SystemExit => e
      Log.seldom("background work failed", e)
    end

    def initialize(&tick)
      @jobs = Thread::Queue.new
      @unfinished = []
      @writer = Background.thread("writer") { work }
      @ticker = Background.thread("ticker") { every_second(&tick) }
    end

    def alive? = @writer.alive? && !@jobs.closed?

    # False if the queue is full.
    def push(&job)
      return false if @unfinished.size >= MOST_JOBS || @jobs.closed?

      @unfinished << job
      @jobs << job
      true
    end

    def drain
      deadline = Clock.now + LONGEST_DRAIN
      sleep 0.002 until @unfinished.empty? || Clock.now > deadline || Thread.current.equal?(@writer)
    end

    def stop
      @jobs.close
      @ticker.wakeup if @ticker.alive?
      [@writer, @ticker].each { |thread| thread.join(LONGEST_DRAIN) unless thread.equal?(Thread.current) }
    end

    private

    def every_second(&tick)
      loop do
        Pause.for(1) { @jobs.closed? }
        @jobs.closed? ? break : Background.logging(&tick)
      end
    end

    def work
      while (job = @jobs.pop)
        Background.logging(&job)
        @unfinished.delete(job)
      end
    end
  end
  private_constant :Background
end

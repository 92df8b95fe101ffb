# frozen_string_literal: true

module StackprofRs
  # One of the gem's own threads, which can be started again after it has ended. At most one runs at a time.
  # There is no Mutex here, so that a trap handler may start and stop it.
  class OwnThread
    # A thread variable that marks the gem's threads.
    MARK = :stackprof_rs

    # Logs what the block raises, because no caller is there to rescue it.
    def self.logging
      yield
    rescue StandardError, ScriptError, SystemStackError, SystemExit => e
      Log.seldom("background work failed", e)
    end

    # Whether the `at_exit` blocks are over, and Ruby is killing the threads that are left.
    def self.exiting? = !Thread.main.alive?

    # `at_end` runs on the thread however its work ends, and may `start` a successor.
    def initialize(name, at_end: nil, &work)
      @name = name
      @at_end = at_end
      @work = work
      @pid = Native.pid
      # Whoever pops this starts the thread, which puts it back at its end.
      @vacancy = [true]
      @thread = nil
      @retired = false
    end

    # Does nothing if the thread is running, or in a forked child, where the work would repeat the parent's.
    def start
      return if @retired || @vacancy.empty? || inherited?

      Interrupts.deferred { spawn if @vacancy.pop }
    end

    # Whether this is a forked child's copy of its parent's object.
    def inherited? = @pid != Native.pid

    # Also true in the moment when another thread is starting it.
    def alive? = @thread&.alive? || (@vacancy.empty? && !inherited?)

    def current? = Thread.current.equal?(@thread)

    def wake
      @thread&.wakeup
    rescue ThreadError
      # The thread has ended.
      nil
    end

    def join(seconds) = (@thread&.join(seconds) unless current?)

    # Kills the thread, and makes `start` do nothing from now on.
    def retire
      @retired = true
      @thread&.kill
    end

    private

    def spawn
      thread = Thread.new { run }
      thread.name = "stackprof_rs #{@name}"
      thread.thread_variable_set(MARK, true)
      # Tells Puma not to warn of the thread.
      thread.thread_variable_set(:fork_safe, true)
      # A thread that has already run has set this itself, and may have a successor by now.
      @thread = thread if thread.alive? && !@thread&.alive?
      # From Ruby 3.3, the portable build gets no sample until a new thread has had its first turn.
      Thread.pass if Extension.portable?
    ensure
      @vacancy << true unless thread
    end

    # The thread inherits `start`'s deferral of interrupts, so a kill can land only in the work, and never skips the
    # `ensure`. The work takes all interrupts, so that Ruby can end it at exit.
    def run
      @thread = Thread.current
      Thread.handle_interrupt(Object => :immediate) { OwnThread.logging(&@work) } unless @retired
    ensure
      @vacancy << true
      OwnThread.logging(&@at_end) if @at_end
    end
  end
  private_constant :OwnThread
end

# frozen_string_literal: true

require_relative "run"

# The StackProf gem's API. A count times the interval is measured time.
module StackProf
  # Of the gem whose behaviour this follows.
  VERSION = "0.2.27"
  Run = StackprofRs.const_get(:StackProfRun)
  Interrupts = StackprofRs.const_get(:Interrupts)
  private_constant :Run, :Interrupts

  autoload :Report, File.join(__dir__, "report")
  autoload :Middleware, File.join(__dir__, "middleware")

  @run = nil
  @mutex = Mutex.new

  class << self
    # False if it is already running. Samples add up over starts, until `results`.
    def start(options = nil, **more)
      started = false
      Interrupts.undoing(-> { stop if started }) do
        in_turn do
          next false if running?

          settings = Run::Settings.of({ **options.to_h, **more })
          @run = Run.new unless @run&.continues?(settings)
          started = @run.start(settings)
        end
      end
    end

    def stop = in_turn { running? && @run.stop }

    def running? = @run&.running? || false

    # Takes the samples so far: as a Hash, or written to `out`, a path or an IO, whose File is returned.
    def results(out = @run&.out)
      run = in_turn { @run.tap { @run = nil } unless running? } or return
      out ? run.write(out) : run.results
    end

    def run(options = nil, **more, &block)
      raise LocalJumpError, "no block given" unless block_given?

      started = false
      begin_run = -> { Interrupts.deferred { started = start(options, **more) || true } }
      Interrupts.between(begin_run, ->(_) { stop if started }, &block)
      results
    end

    # Takes one sample of the calling thread, in any mode.
    def sample
      run = @run
      run&.running? ? run.by_hand.sample.nil? : false
    end

    # The sampler chooses for itself when a stack is safe to read.
    def use_postponed_job! = nil

    private

    # The threads of a server share one profiler. A trap handler may not lock.
    def in_turn
      entered = false
      Interrupts.deferred do
        @mutex.synchronize { (entered = true) && yield }
      rescue ThreadError
        entered ? raise : yield
      end
    end
  end
end

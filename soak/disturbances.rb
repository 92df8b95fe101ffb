# frozen_string_literal: true

require_relative "profiler_activities"

# Calls the gem, and ends the call at a random place: by an exception, by a kill, or by running out of stack.
class Disturbances < ProfilerActivities
  Ordinary = Class.new(StandardError)
  Severe = Class.new(Exception) # rubocop:disable Lint/InheritException
  WATCH = Profiler.watch(slower_than: 0.001, frequency: 10_000, &:findings)
  JOBS = Profiler::JobMiddleware.new(slower_than: 0.01, keep: 20, max_per_minute: 100_000, frequency: 997)
  # The first slow job starts a thread, which would read as growth if it came late.
  JOBS.measure("job") { sleep 0.02 }

  def exceptions
    sent = pick(Ordinary, Severe).new
    check(interrupted { |victim| victim.raise(sent) }, [sent, nil])
  end

  def kills = check(interrupted(&:kill), [nil, nil])

  def overflows_in_the_gem
    call = any_call
    deeper = pick(:with_rubys_stack, :with_the_machines_stack)
    overflow = -> { send(deeper) { call.call || true } && labels }
    STRESS_OR_OVERFLOW.synchronize do
      check(one_in(4) ? Thread.new(&overflow).value : apart_on_old_rubies { Fiber.new(&overflow).resume }, nil)
    end
    sleep 0.02
  end

  private

  def any_call
    chosen = options
    pick(-> { Profiler.profile(**chosen) { work(5) } },
         -> { Profiler.with_labels(step: 1) { Profiler.span("step") { work(5) } } },
         -> { Profiler.collector { work(5) } },
         -> { WATCH.measure("block") { work(5) } },
         -> { JOBS.measure("job") { work(5) } },
         -> { RECORDER.serialize! })
  end

  def labels = Thread.current[:stackprof_rs_labels]

  # The exception that reached the victim, and the labels that it was left with. If one is swallowed, the soak hangs.
  def interrupted
    call = any_call
    outcome = []
    victim = Thread.handle_interrupt(Object => :never) { Thread.new { repeat(call, outcome) } }
    sleep @random.rand(0.005)
    yield victim
    victim.join
    outcome
  end

  def repeat(call, outcome)
    Thread.handle_interrupt(Object => :immediate) { loop { call.call && one_in(5) && Thread.pass } }
  rescue Ordinary, Severe => e
    nil
  ensure
    outcome.push(e, labels)
  end

  # These two go to the end of a stack, and then try the block with more and more room until it fits.
  def with_rubys_stack(&)
    with_rubys_stack(&)
  rescue SystemStackError
    yield
  end

  def with_the_machines_stack(&block)
    method(:with_the_machines_stack).public_send(:call, &block)
  rescue SystemStackError
    yield
  end
end

# frozen_string_literal: true

# A fiber scheduler that can only sleep.
class SmallScheduler
  def initialize
    @sleepers = {}
  end

  def fiber(&) = Fiber.new(&).tap(&:resume)

  def kernel_sleep(seconds)
    @sleepers[Fiber.current] = now + seconds
    Fiber.yield
  end

  def close
    until @sleepers.empty?
      fiber, wakes_at = @sleepers.min_by(&:last)
      IO.select(nil, nil, nil, [wakes_at - now, 0].max)
      @sleepers.delete(fiber)
      fiber.resume
    end
  end

  %i[block unblock io_wait fiber_interrupt].each { |hook| define_method(hook) { |*| raise NotImplementedError } }

  private

  def now = Process.clock_gettime(Process::CLOCK_MONOTONIC)
end

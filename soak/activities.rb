# frozen_string_literal: true

# Each public method of a subclass is one step of an activity. It raises if it gets a wrong answer.
class Activities
  FIBERS_OR_FORK = Mutex.new
  # With a collection for each line, the backtrace of an overflow would take minutes to make.
  STRESS_OR_OVERFLOW = Mutex.new

  class << self
    # The options that recordings are not to use in this round.
    attr_accessor :left_out

    def now = Process.clock_gettime(Process::CLOCK_MONOTONIC)
  end

  def initialize(random)
    @random = random
  end

  private

  def pick(*choices) = choices.sample(random: @random)

  def one_in(count) = @random.rand(count).zero?

  def yjit? = defined?(RubyVM::YJIT) && RubyVM::YJIT.enabled?

  def check(found, expected)
    raise "expected #{expected.inspect}, found #{found.inspect}" unless expected === found # rubocop:disable Style/CaseEquality
  end

  # Before 3.3, Ruby itself crashes in a child that starts a thread, if another was inside a Fiber at the fork.
  def apart_on_old_rubies(&) = RUBY_VERSION < "3.3" ? FIBERS_OR_FORK.synchronize(&) : yield

  # What the block gives in a trap handler. A child that is forked meanwhile inherits the signal, and ignores it.
  def in_trap(signal)
    caught = Queue.new
    pid = Process.pid
    trap(signal) { caught << yield if Process.pid == pid }
    Process.kill(signal, pid)
    caught.pop
  end

  # A millisecond or so of calls, blocks that become Procs, and garbage.
  def work(count = 1 + @random.rand(3000))
    sum = descend(@random.rand(60)) { (1..count).sum { |number| escape { number.to_s }.call.to_i } }
    check(sum, count * (count + 1) / 2)
    count
  end

  def descend(depth, &) = depth.zero? ? yield : descend(depth - 1, &)

  def escape(&block) = block
end

# frozen_string_literal: true

require "io/wait"
require "zlib"
require_relative "activities"

# What programs do that has harmed them under other profilers. None of it needs the gem.
class HostActivities < Activities
  def threads
    sleeper = Thread.new { sleep }
    check(Array.new(4) { |index| Thread.new { work(100 + index) } }.map(&:value), [100, 101, 102, 103])
    sleeper.kill.join
  end

  def fibers
    fibers = Array.new(5) { |index| Fiber.new { 3.times { Fiber.yield(work(50 + index)) } } }
    apart_on_old_rubies do
      3.times { check(fibers.map(&:resume), [50, 51, 52, 53, 54]) }
      fibers.each(&:resume) if one_in(2)
    end
  end

  def forks
    status = @random.rand(100)
    IO.pipe do |started, starting|
      pid = apart_on_old_rubies { fork { starting.puts || live_as_child(status) } }
      # Ruby 3.4 itself hangs at the start of about one child in a thousand.
      hangs = RUBY_VERSION.start_with?("3.4") && !started.wait_readable(30)
      warn "a child never started, and was killed" if hangs && Process.kill("KILL", pid)
      check(Process.wait2(pid).last.exitstatus, hangs ? nil : status)
    end
  end

  def commands
    check(IO.popen(%w[echo soak], &:read), "soak\n")
    check(system("/nonexistent/command"), nil)
    exec("/nonexistent/command")
  rescue Errno::ENOENT
    nil
  end

  def traps = check(in_trap("PROF") { work(10) }, 10)

  def compaction
    @kept = Array.new(2000) { "kept #{_1}" }.select { one_in(3) }
    # This ends any collection. Ruby 3.1 itself crashes if the setting is turned on in the middle of one.
    GC.disable
    GC.auto_compact = one_in(2)
    GC.enable
    GC.compact
    check(@kept.all?(/\Akept \d+\z/), true)
    sleep 0.5
  end

  def gc_stress
    Thread.pass
    minor_only = 1
    STRESS_OR_OVERFLOW.synchronize do
      GC.stress = minor_only
      3.times { [+"stressed"] }
      GC.stress = false
    end
    sleep 0.2
  end

  def evals
    count = @random.rand(1..500)
    file = "made_#{@random.rand(1 << 30)}.rb"
    check(instance_eval("3.times.sum { work(#{count}) }", file), 3 * count) # rubocop:disable Style
    # YJIT itself keeps every class that it compiles a call on, which would read as growth. It compiles neither a block
    # that runs once nor the target of `public_send`, so this class is freed.
    made = Class.new(Activities)
    made.class_eval("def run = 1.times.sum { work(#{count}) }", file) # rubocop:disable Style
    check(made.new(@random).public_send(:run), count)
    made.remove_method(:run)
  end

  def overflows
    descend(1_000_000) { raise "the stack did not overflow" }
  rescue SystemStackError
    sleep 0.05
  end

  # The output is small, because older zlib gems grow it without the GVL, and so corrupt a child that is forked then.
  def native_work = check(Zlib::Deflate.deflate("z" * @random.rand(100_000..500_000)).size, 100..600)

  def pipes
    IO.pipe do |reader, writer|
      sender = Thread.new { 20.times { writer.write("x" * 10_000) } }
      check(reader.read(200_000).size, 200_000)
      sender.join
    end
  end

  private

  def live_as_child(status)
    GC.stress = false
    work
    Thread.new { work }.join
    GC.start(full_mark: false)
    pick(-> { exit!(status) }, -> { exit(status) }, -> { exec("/bin/sh", "-c", "exit #{status}") }).call
  end
end

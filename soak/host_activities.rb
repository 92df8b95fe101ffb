# frozen_string_literal: true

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
    3.times { check(fibers.map(&:resume), [50, 51, 52, 53, 54]) }
    fibers.each(&:resume) if one_in(2)
  end

  def forks
    status = @random.rand(100)
    ending = pick(-> { exit!(status) }, -> { exit(status) }, -> { exec("/bin/sh", "-c", "exit #{status}") })
    pid = fork do
      GC.stress = false
      work
      Thread.new { work }.join
      GC.start(full_mark: false)
      ending.call
    end
    check(Process.wait2(pid).last.exitstatus, status)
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
    GC.auto_compact = one_in(2)
    GC.compact
    check(@kept.all?(/\Akept \d+\z/), true)
    sleep 0.5
  end

  def gc_stress
    Thread.pass
    minor_only = 1
    GC.stress = minor_only
    3.times { [+"stressed"] }
    GC.stress = false
    sleep 0.2
  end

  def evals
    count = @random.rand(1..500)
    made = Class.new(Activities)
    made.class_eval("def run = 3.times.sum { work(#{count}) }", "made_#{@random.rand(1 << 30)}.rb") # rubocop:disable Style
    check(made.new(@random).run, 3 * count)
    made.remove_method(:run)
  end

  def overflows
    descend(1_000_000) { raise "the stack did not overflow" }
  rescue SystemStackError
    sleep 0.05
  end

  def native_work
    bytes = @random.bytes(20_000) * 10
    check(Zlib::Inflate.inflate(Zlib::Deflate.deflate(bytes)) == bytes, true)
  end

  def pipes
    IO.pipe do |reader, writer|
      sender = Thread.new { 20.times { writer.write("x" * 10_000) } }
      check(reader.read(200_000).size, 200_000)
      sender.join
    end
  end
end

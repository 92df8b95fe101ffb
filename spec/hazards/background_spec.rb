# frozen_string_literal: true

RSpec.describe "The gem's background threads", :in_folder do
  def with_threads(script) = answer_of(<<~RUBY, time_limit: 60)
    require "stackprof_rs/runtime/background"
    BACKGROUND = StackprofRs.const_get(:Background)
    def own_threads = Thread.list.select { _1.name&.start_with?("stackprof_rs") }
    def names = own_threads.map { _1.name.delete_prefix("stackprof_rs ") }.sort
    def wait_until = (sleep 0.005 until yield)
    #{script}
  RUBY

  it "share one for periodic work, start the captures' at the first capture, and end when they are stopped" do
    expected = [%w[background export], %w[background captures export], %w[background export], []]
    expect(with_threads(<<~RUBY)).to eq(expected)
      jobs = Profiler::JobMiddleware.new(slower_than: ->(name) { name == "slow" && 0 })
      exporter = Profiler.continuous
      steps = [-> { jobs.measure("fast") { 1 } }, -> { jobs.measure("slow") { 1 } }, -> { jobs.stop }, -> { exporter.stop(timeout: 60) }]
      answer(steps.map { |step| step.call.then { names } })
    RUBY
  end

  it "go on exporting and capturing after they are killed" do
    expect(with_threads(<<~RUBY)).to eq(2)
      jobs = Profiler::JobMiddleware.new(slower_than: 0, path: "kept")
      exporter = Profiler.continuous(every: 0.05)
      jobs.tap { _1.measure("a") { 1 } }.flush
      # A kill may land while a window is being delivered.
      Profiler.logger = Class.new { def self.error(text) = (warn(text) unless text.include?("was killed")) }
      own_threads.each { _1.kill.join }
      delivered = exporter.stats[:delivered]
      wait_until { exporter.stats[:delivered] >= delivered + 2 }
      jobs.tap { _1.measure("b") { 1 } }.flush
      answer Dir["kept/*.gz"].size
    RUBY
  end

  it "go on exporting while on_capture blocks" do
    expect(with_threads(<<~RUBY)).to be(true)
      gate = Queue.new
      Profiler::JobMiddleware.new(slower_than: 0, on_capture: ->(_) { gate.pop }).measure("a") { 1 }
      wait_until { gate.num_waiting == 1 }
      exporter = Profiler.continuous(every: 0.05)
      wait_until { exporter.stats[:delivered] >= 2 }
      answer gate.close.closed?
    RUBY
  end

  it "keep a task after a kill, but not in a forked child or once it is cancelled" do
    expect(with_threads(<<~RUBY)).to eq([true, true, false])
      task = BACKGROUND.every(60) { nil }
      own_threads.first.kill.join
      after_kill = task.scheduled?
      Process.wait(fork { exit!(!task.scheduled? && names.empty?) })
      forked = $?.success?
      task.cancel(30)
      answer [after_kill, forked, task.scheduled?]
    RUBY
  end

  it "keep a failing task, and the others, on schedule" do
    expect(with_threads(<<~RUBY)).to match([/background work failed: RuntimeError: broken/])
      Profiler.logger = Struct.new(:lines) { def error(line) = lines << line }.new([])
      runs = Hash.new(0)
      BACKGROUND.every(600) { nil }
      BACKGROUND.every(0.01) { raise "broken" if runs[:failing] += 1 }
      BACKGROUND.every(0.02) { runs[:other] += 1 }
      wait_until { runs[:failing] > 2 && runs[:other] > 2 }
      answer Profiler.logger.lines
    RUBY
  end
end

# frozen_string_literal: true

RSpec.describe "A watch, in a program that" do
  def watched(script, **options)
    answer_of(<<~RUBY, **options)
      class Job
        def run = yield
        def recurse = recurse
      end
      JOB = Job.new
      CAPTURES = []
      WATCH = Profiler.watch("Job#*", slower_than: 0.05) { CAPTURES << _1 }
      def slow = JOB.run { sleep 0.06 }.then { CAPTURES.pop }
      #{script}
    RUBY
  end

  it "starts and stops it again and again, makes no new symbols" do
    expect(watched(<<~RUBY)).to be < 10
      WATCH.stop
      symbols = Array.new(2) { 100.times { Profiler.watch("Job#run") { nil }.stop } && Symbol.all_symbols.size }
      answer symbols.last - symbols.first
    RUBY
  end

  it "is interrupted at any moment, leaves no call open" do
    expect(watched(<<~RUBY)).to all(be_between(0.06, 5))
      Interrupted = Class.new(Exception)
      armed = false
      trap("USR1") { (armed = false; raise Interrupted) if armed }
      parent = Process.pid
      sender = fork { loop { Process.kill("USR1", parent); sleep 0.0002 } }
      elapsed = Array.new(3) do
        500.times do
          armed = true
          loop { JOB.run { 1 } }
        rescue Interrupted
          next
        end
        CAPTURES.clear
        JOB.run { burn(0.06) }
        CAPTURES.fetch(0).elapsed
      end
      Process.kill("KILL", sender)
      answer(elapsed)
    RUBY
  end

  it "overflows its stack, kills threads and drops fibers in calls, goes on with flat resources" do
    before, after, name = watched(<<~RUBY)
      round = lambda do
        begin; JOB.recurse; rescue SystemStackError; end
        Array.new(50) { asleep(Thread.new { JOB.run { sleep } }) }.each { _1.kill.join }
        2000.times { Fiber.new { JOB.run { Fiber.yield } }.resume }
        Thread.new { sleep 0.3 }.join
        Thread.new {}.join
        CAPTURES.clear
        GC.start
        kernel_resources
      end
      answer([round.call, 3.times.map { round.call }.last, slow.name])
    RUBY
    expect(after).to match(before.transform_values { |count| be_within(2).of(count) })
    expect(name).to eq("Job#run")
  end

  it "forks inside a call, has none of the parent's samples in the child" do
    expect(watched(<<~RUBY)).to eq([0, 0, true])
      child = JOB.run { first_job(0.06); fork }
      exit(Process.wait2(child).last.success?) if child
      answer([CAPTURES.size, samples_of((capture = slow).profile, under: "first_job").size, capture.profile.pid == Process.pid])
    RUBY
  end

  it "calls watched methods and defines classes in a Ractor, is unharmed" do
    expect(watched(<<~RUBY)).to eq([[1, 2], 0, "Job#run"])
      class Other; def run = 2; end
      Profiler.watch("Other#run", counters: true)
      ractor = Ractor.new { Class.new { def run = 0 }; [Job.new.run { sleep 0.06; 1 }, Other.new.run] }
      answer([ractor.respond_to?(:value) ? ractor.value : ractor.take, CAPTURES.size, slow.name])
    RUBY
  end

  it "reloads a class, lets the old ones be collected" do
    # Before Ruby 3.3, its own method cache holds on to as many as 1,023.
    expect(watched(<<~RUBY)).to be < (RUBY_VERSION < "3.3" ? 1100 : 50)
      Profiler.watch("Reloaded#run") {}
      class Base; end
      Thread.new { 2000.times { eval("class ::Reloaded < Base; def run = 1; end; Reloaded.new.run"); Object.send(:remove_const, :Reloaded) } }.join
      3.times { GC.start }
      answer(Base.subclasses.size)
    RUBY
  end

  it "works outside calls, stops signalling that thread, and starts again at the next call", :linux do
    ticked = watched(<<~RUBY)
      slow
      burn(0.6)
      sleep 0.3
      answer([Probe.ticked_during { burn(0.1) }, JOB.run { Probe.ticked_during { burn(0.1) } }])
    RUBY
    expect(ticked).to eq([false, true])
  end

  it "blocks in C while holding the GVL, is told so" do
    expect(watched("JOB.run { Probe.block_with_gvl(0.15) }; answer(CAPTURES.last.breakdown[:blocked])")).to be > 0.09
  end

  it "runs on M:N threads, gets the length alone of calls that cannot be sampled" do
    skip "M:N threads came with Ruby 3.3" if RUBY_VERSION < "3.3"
    expect(watched("answer(Thread.new { slow }.value.then { [_1.elapsed, _1.breakdown, _1.profile.total(:cpu)] })",
                   env: { "RUBY_MN_THREADS" => "1" })).to match([be >= 0.06, nil, nil])
  end

  it "has the kill switch on, passes through" do
    expect(watched("answer([slow, WATCH.measure('a') { 1 }, WATCH.running?, kernel_resources[:samplers]])",
                   env: { "STACKPROF_RS_DISABLE" => "1" })).to eq([nil, 1, false, 0])
  end
end

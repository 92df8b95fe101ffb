# frozen_string_literal: true

RSpec.describe "Where a thread's time is billed" do
  def profile_and_value(script)
    pprof, value = answer_of("profile = Profiler.profile do\n#{script}\nend\nanswer [profile.to_pprof, profile.value]")
    [parse(pprof), value]
  end

  { "spin_with_gvl" => "running", "spin_without_gvl" => "native" }.each do |call, state|
    it "gives one long C call its full time, on its own frame, as #{state}" do
      profile = profile_of("Profiler.profile { burn(0.2); Probe.#{call}(400); burn(0.2) }")
      expect(seconds_of(profile, :cpu, leaf: "Probe.#{call}", state:)).to be_within(0.06).of(0.4)
    end
  end

  it "gives a C call that blocks while holding the GVL its full time, on its own frame", :linux do
    profile, took = profile_and_value("burn(0.1); wall_time_of { Probe.block_with_gvl(0.6) }.tap { burn(0.1) }")
    expect(seconds_of(profile, :wall, leaf: "Probe.block_with_gvl", state: "blocked")).to be_between(0.5, took + 0.1)
    expect(seconds_of(profile, :cpu, leaf: "Probe.block_with_gvl")).to be < 0.02
  end

  it "does not bill time that was lost with the GVL to the next call without it", :gvl do
    profile, lost = profile_and_value(<<~RUBY)
      Probe.block_with_gvl(0.2)
      before = wall_now - cpu_now
      Probe.spin_without_gvl(200)
      wall_now - cpu_now - before
    RUBY
    expect(seconds_of(profile, :wall, leaf: "Probe.spin_without_gvl", state: "blocked")).to be < lost + 0.02
  end

  it "gives the time of such a call to the method that made it", :gvl do
    profile, took = profile_and_value(<<~RUBY)
      def stall = Probe.block_with_gvl(0.6)
      first_job(0.1)
      wall_time_of { stall }.tap { second_job(0.1) }
    RUBY
    expect(seconds_of(profile, :wall, under: "stall", state: "blocked")).to be_between(0.5, took + 0.1)
  end

  it "finds many short calls that block while holding the GVL", :linux do
    profile, took = profile_and_value("Array.new(200) { burn(0.003); wall_time_of { Probe.block_with_gvl(0.005) } }")
    expect(seconds_of(profile, :wall, leaf: "Probe.block_with_gvl", state: "blocked"))
      .to be_between(0.7, 1.5 * took.sum)
  end

  it "gives a new thread's wait for its first turn to the GVL, and nothing to the time before it was made", :gvl do
    profile, (waits, made_at) = profile_and_value(<<~RUBY)
      burn(0.1)
      made_at = Time.now.to_f
      threads = Array.new(4) { made = wall_now; Thread.new { (wall_now - made).tap { burn(0.06) } } }
      [threads.map(&:value), made_at]
    RUBY
    # Ruby may end a thread's first turn before its first line. Its wait then goes on, with a stack of its own.
    waits_for_gvl = samples_of(profile, state: "gvl_wait").reject { _1.labels[:thread_name] == "main" }
    early = (waits_for_gvl - samples_of(profile, under: "burn")).sum { _1.values[:wall] } / 1e9
    expect(early).to be > (0.8 * waits.sum) - 0.01
    least = waits.count { _1 > 0.05 } >= 3 ? 0.04 : 0
    expect(seconds_of(profile, :wall, leaf: "(not begun)", state: "gvl_wait")).to be_between(least, waits.sum + 0.01)
    new_threads = profile.each_sample.reject { _1.labels[:thread_name] == "main" }.group_by { _1.labels[:thread_id] }
    lived = new_threads.values.map { |samples| samples.sum { _1.values[:wall] } / 1e9 }
    expect(lived).to all(be < profile.started_at.to_f + profile.duration - made_at + 0.005)
  end

  context "when one thread sleeps and two compute" do
    let(:profile) do
      Profiler.profile do
        workers = %w[left right].map { |name| named_thread(name) { burn(0.4) } }
        [named_thread("sleeper") { sleep 0.5 }, *workers].each(&:join)
      end
    end

    it "gives the sleeper wall time and no CPU" do
      expect(seconds_of(profile, :wall, thread_name: "sleeper", leaf: "Kernel#sleep")).to be > 0.45
      expect(seconds_of(profile, :cpu, thread_name: "sleeper")).to be < 0.01
      expect(%w[left right].map { |name| seconds_of(profile, :cpu, thread_name: name) }).to all(be_within(0.02).of(0.4))
    end

    it "shows the others waiting for the GVL", :gvl do
      expect(seconds_of(profile, :wall, state: "gvl_wait", under: "Work#burn")).to be > 0.3
      expect(seconds_of(profile, :wall, state: "blocked", under: "Work#burn")).to be < 0.05
    end
  end

  it "shows a thread that is blocked from before the start until after the stop" do
    queue = Queue.new
    thread = asleep(named_thread("idle") { descend(3) { queue.pop } })
    profile = Profiler.profile { sleep 0.2 }
    queue.close
    thread.join

    waits = samples_of(profile, thread_name: "idle", state: "blocked").reject { _1.frames.first.name == "(unsampled)" }
    expect(waits.map { |sample| sample.frames.first.name }).to all(eq("Thread::Queue#pop")).and be_any
    expect(waits.first.frames.count { |frame| frame.name == "Work#descend" }).to eq(4)
    expect(waits.sum { |sample| sample.values[:wall] } / 1e9).to be_within(0.01).of(profile.duration)
  end

  it "adds up waits that are shorter than the period", :gvl do
    profile = Profiler.profile(frequency: 99) do
      Array.new(1000) { wall_time_of { sleep 0.0005 } }.sum
    end
    expect(seconds_of(profile, :wall, leaf: "Kernel#sleep")).to be_within(10).percent_of(profile.value)
  end

  it "shares the short GVL waits of many threads fairly", :gvl, :linux do
    profile = Profiler.profile do
      Array.new(5) { Thread.new { [0.0, 0.0].tap { |waits| take_turns(waits) } } }.map(&:value)
    end
    seen = %w[pass_once pass_thrice].map { |name| seconds_of(profile, :wall, state: "gvl_wait", under: name) }
    expect(seen).to match(profile.value.transpose.map { |waits| be_within(25).percent_of(waits.sum) })
  end

  def take_turns(waits)
    400.times do
      waits[0] += pass_once
      waits[1] += pass_thrice
    end
  end

  def pass_once = timed_pass

  def pass_thrice = Array.new(3) { timed_pass }.sum

  def timed_pass
    count_to(5000)
    wall_time_of { Thread.pass }
  end

  it "does not call quick system calls blocked" do
    profile = File.open(File::NULL, "w") do |file|
      Profiler.profile(threads: :current) { 500_000.times { file.syswrite("x") } }
    end
    preempted = (profile.total(:wall) - profile.total(:cpu)) / 1e9
    expect(seconds_of(profile, :wall, state: "blocked")).to be <= preempted + 0.001
  end

  it "keeps the time and the name of a thread that is killed" do
    profile = Profiler.profile do
      asleep(named_thread("victim") { [burn(0.1), sleep] }).kill.join
      sleep 0.4
    end
    expect(seconds_of(profile, :cpu, thread_name: "victim")).to be_within(0.01).of(0.1)
    expect(seconds_of(profile, :wall, thread_name: "victim")).to be < profile.duration - 0.25
  end

  it "puts a collection on the stack that caused it" do
    profile = profile_of(<<~RUBY)
      $kept = Array.new(500_000) { +"" }
      def collect = 5.times { GC.start }
      Profiler.profile { burn(0.1); collect }
    RUBY
    collecting = samples_of(profile, state: "gc")
    expect(collecting.map { |sample| sample.frames.first.name }.uniq).to eq(["(garbage collection)"])
    expect(seconds_of(profile, :cpu, state: "gc",
                                     under: "Object#collect")).to be > 0.8 * seconds_of(profile, :cpu,
                                                                                        under: "Object#collect")
  end

  it "shows collections on the timeline for as long as they took" do
    spans, cpu, wall = answer_of(<<~RUBY)
      $kept = Array.new(500_000) { +"" }
      before = after = nil
      profile = Profiler.profile do
        burn(0.1)
        before = [cpu_now, wall_now]
        5.times { GC.start }
        after = [cpu_now, wall_now]
      end
      answer [profile.spans.select { _1.kind == "gc" }.sum(&:duration), *after.zip(before).map { _1 - _2 }]
    RUBY
    # The clocks differ by the time that the thread had no CPU, which may fall inside a span or between two.
    expect(spans).to be_between(0.7 * cpu, wall + 0.01)
  end

  it "bills native code to its own frame while another thread collects" do
    profile = profile_of(<<~RUBY)
      kept = Array.new(1_000_000) { +"" }
      Profiler.profile do
        worker = Thread.new { 5.times { first_job(0.02); Probe.spin_without_gvl(60) } }
        [GC.start, Thread.pass] while worker.alive?
      end
    RUBY
    expect(seconds_of(profile, :cpu, leaf: "Probe.spin_without_gvl", state: "native")).to be_within(0.075).of(0.3)
  end

  it "accounts for the CPU time of threads that are not Ruby's" do
    profile = profile_of("Profiler.profile { Probe.spin_in_native_thread(300) }")
    expect(seconds_of(profile, :cpu, thread_name: "(other threads)")).to be_within(0.03).of(0.3)
  end
end

# frozen_string_literal: true

RSpec.describe "Heavy use" do
  it "stays flat over 10,000 starts and stops beside busy threads", :exhaustive do
    before, after, growth = answer_of(<<~RUBY, env: { "STACKPROF_RS_SIGNAL" => "PWR" })
      2.times { Thread.new { loop { Probe.spin_without_gvl(1); sleep 0.001 } } }
      rounds = ->(count) { count.times { |round| Profiler.profile(frequency: 10_000) { Thread.pass if round % 10 == 0 } }; GC.start }
      rounds.call(3000)
      before, memory = kernel_resources, resident_mib
      rounds.call(10_000)
      answer [before, kernel_resources, resident_mib - memory]
    RUBY
    expect(after).to eq(before).and include(samplers: 0)
    expect(growth).to be < 8
  end

  it "stays flat over 50,000 short threads, some killed, after the starting thread has ended", :exhaustive do
    before, after, growth, threads, shared = answer_of(<<~RUBY, time_limit: 300)
      for_one_thread = Profiler.profile { kernel_resources[:timers] }.value
      recorder = Profiler::StackRecorder.new
      Thread.new { recorder.start(frequency: 997) }.join
      batch = lambda do |count|
        (count / 10).times do
          threads = Array.new(10) { |index| Thread.new { index.zero? ? sleep : count_to(500) } }
          threads.drop(1).each(&:join)
          threads.first.kill.join
        end
        # A joined thread's native thread ends a moment later, and Ruby 3.1 tells nobody of a killed one.
        eventually { kernel_resources[:timers] <= for_one_thread }
        recorder.serialize!.tap { GC.start || Probe.trim_malloc }
      end
      batch.call(5000)
      before, memory = kernel_resources, resident_mib
      last = Array.new(9) { batch.call(5000) }.last
      after, growth, profile = kernel_resources, resident_mib - memory, parse(last)
      answer [before, after, growth, profile.each_sample.map { _1.labels[:thread_id] }.uniq.size,
              seconds_of(profile, :cpu, thread_name: "(short threads)")]
    RUBY
    expect(after[:timers]).to eq(before[:timers])
    expect(after[:descriptors]).to be <= before[:descriptors] + 1
    expect(growth).to be < 8
    expect(threads).to be < 300
    expect(shared).to be_positive
  end

  it "stays flat over 1,000 windows whose code and labels never repeat", :exhaustive do
    growth = answer_of(<<~'RUBY')
      recorder = Profiler::StackRecorder.new.start(frequency: 10_000)
      windows = lambda do |count|
        count.times do |window|
          Profiler.with_labels(request: rand.to_s * 50) { eval("Class.new { def run = burn(0.002) }.new.run", nil, "#{rand}.rb") }
          recorder.serialize!.clear
        end
        2.times { GC.start }
        resident_mib
      end
      # A leak shows in every round; the allocator's steps do not.
      answer Array.new(3) { windows.call(1000) }.each_cons(2).map { |before, after| after - before }.min
    RUBY
    expect(growth).to be < 3
  end

  it "starts, stops, serializes and writes in a trap, even one that interrupts a serialize", :in_folder do
    traps, files = answer_of(<<~'RUBY')
      recorder = Profiler::StackRecorder.new.start(frequency: 10_000)
      traps = 0
      # The next signal waits for the last handler's end, or else slow handlers would leave the program no turn.
      sender = IO.popen("while read -r line; do sleep 0.003; kill -USR1 #{$$}; done", "w")
      trap("USR1") do
        parse(recorder.serialize!)
        recorder.clear
        recorder.stop.start(frequency: 10_000)
        Profiler.start(out: "trap#{traps % 2}.pb.gz")
        Profiler.stop
        sender.syswrite("\n") if (traps += 1) < 100
      end
      sender.syswrite("\n")
      Profiler.profile { recorder.serialize! } while traps < 100
      sender.close
      answer [traps, Dir["*"].map { Profiler::Profile.read(_1).metrics }]
    RUBY
    expect(traps).to eq(100)
    expect(files).to eq([%i[samples cpu wall]] * 2)
  end

  it "cleans up whenever a thread is killed or timed out in it" do
    before, after = answer_of(<<~RUBY)
      Profiler.profile { nil }
      before = kernel_resources
      GC.disable
      300.times do |round|
        thread = Thread.new { loop { Profiler.profile { Thread.pass }; Profiler::StackRecorder.new.record { Thread.pass } } }
        thread.report_on_exception = false
        sleep rand * 0.002
        round.even? ? thread.kill : thread.raise(IOError)
        thread.join rescue IOError
      end
      answer [before, kernel_resources].map { _1.slice(:descriptors, :samplers) }
    RUBY
    expect(after).to eq(before)
  end

  it "stops a StackRecorder that nobody holds any more" do
    samplers = answer_of(<<~RUBY)
      Thread.new { Profiler::StackRecorder.new.start; nil }.join
      5.times { Thread.new {}.join; GC.start }
      answer kernel_resources[:samplers]
    RUBY
    expect(samplers).to eq(0)
  end

  it "backs off when a sample costs more than the interval, and reports the rate reached", :perf do
    profile = profile_of("Profiler.profile(frequency: 10_000) { descend(8000) { first_job(0.5) } }")
    expect(profile.stats[:frequency]).to be_between(50, 5000)
    expect(profile.stats[:overhead_ns]).to be < 0.3 * profile.total(:cpu)
    expect(seconds_of(profile, :cpu, under: "first_job")).to be_within(0.05).of(0.5)
  end
end

# frozen_string_literal: true

RSpec.describe "Sharing signals and descriptors with the program", :linux do
  it "starts no thread or timer and takes no signal on being required" do
    outcome = run_command(RbConfig.ruby, "-I#{ROOT}/lib", "-e", <<~RUBY)
      state = -> { [File.read("/proc/self/status").scan(/^(?:SigCgt|Threads):.*/), Dir.children("/proc/self/fd"), Gem.loaded_specs.keys] }
      before = state.call
      require "stackprof_rs"
      print state.call == before
    RUBY
    expect(outcome.out).to eq("true")
  end

  it "never fails a C library's poll or nanosleep with EINTR" do
    interruptions, samples = answer_of(<<~RUBY)
      profile = Profiler.profile(frequency: 10_000) do
        [Thread.new { Probe.interruptions(3000, false) }, Thread.new { Probe.interruptions(3000, true) }].sum(&:value)
      end
      answer [profile.value, samples_of(profile, leaf: "Probe.interruptions").size]
    RUBY
    expect(interruptions).to eq(0)
    expect(samples).to be > 20
  end

  it "never wakes an idle thread" do
    switches = answer_of(<<~'RUBY')
      idle = Array.new(10) { asleep(Thread.new { Queue.new.pop }) }
      statuses = -> { idle.map { |thread| File.read("/proc/self/task/#{thread.native_thread_id}/status") } }
      count = -> { statuses.call.join.scan(/ctxt_switches:\s+(\d+)/).sum { _1[0].to_i } }
      eventually { count.call.then { |earlier| sleep(0.02) && statuses.call.all?(/^State:\s+S/) && count.call == earlier } }
      before = count.call
      Profiler.profile(frequency: 10_000) { burn(0.3) }
      answer count.call - before
    RUBY
    expect(switches).to eq(0)
  end

  it "leaves the program's PROF and ALRM traps alone" do
    seen, seconds = answer_of(<<~RUBY)
      seen = []
      trap("PROF") { seen << :prof }
      profile = Profiler.profile do
        trap("ALRM") { seen << :alrm }
        first_job(0.2)
        %w[PROF ALRM].each { |name| Process.kill(name, $$) }
        sleep 0.01 until seen.size >= 2
      end
      answer [seen.sort, seconds_of(profile, :cpu, under: "first_job")]
    RUBY
    expect(seen).to eq(%i[alrm prof])
    expect(seconds).to be_within(0.04).of(0.2)
  end

  it "runs beside stackprof" do
    skip "stackprof is not installed for this Ruby" unless run_ruby("require 'stackprof'").status.success?

    theirs, ours = answer_of(<<~RUBY)
      require "stackprof"
      profile = Profiler.profile { StackProf.run(mode: :cpu, interval: 10_000) { first_job(0.5) } }
      answer [profile.value[:samples], seconds_of(profile, :cpu, under: "first_job")]
    RUBY
    expect(theirs).to be_between(35, 60)
    expect(ours).to be_within(0.05).of(0.5)
  end

  it "uses another signal if the program traps its first choice" do
    calls, seconds = answer_of(<<~RUBY)
      calls = 0
      trap("URG") { calls += 1 }
      profile = Profiler.profile { first_job(0.2) }
      answer [calls, seconds_of(profile, :cpu, under: "first_job")]
    RUBY
    expect(calls).to eq(0)
    expect(seconds).to be_within(0.04).of(0.2)
  end

  {
    "traps the signal" => 'trap("URG") {}',
    "resets every handler" => '(Signal.list.keys - ["CHLD"]).each { trap(_1, "SYSTEM_DEFAULT") rescue nil }',
    "traps every signal that it could use" => '["URG", 16].each { |name| trap(name) {} }'
  }.each do |name, script|
    it "goes on when the program #{name} midway" do
      profile = profile_of("Profiler.profile { #{script}; burn(0.05); sleep 0.5; second_job(0.4) }")
      expect(samples_of(profile, under: "second_job").size).to be > 30
    end
  end

  it "uses the signal that STACKPROF_RS_SIGNAL names" do
    caught = answer_of(<<~'RUBY', env: { "STACKPROF_RS_SIGNAL" => "SIGPWR" })
      Profiler.profile { burn(0.05) }
      mask = File.read("/proc/self/status")[/^SigCgt:\s+(\h+)/, 1].hex
      answer %w[PWR URG].select { |name| mask[Signal.list[name] - 1] == 1 }
    RUBY
    expect(caught).to eq(["PWR"])
  end

  it "has no timer while any recording says signals: false, and has them again after" do
    quiet, loud, seconds = answer_of(<<~RUBY)
      idle = kernel_resources
      outer = Profiler.start
      inner = Profiler.profile(signals: false) { first_job(0.4); kernel_resources }
      second_job(0.2)
      loud = kernel_resources
      profile = outer.stop
      answer [inner.value == idle.merge(samplers: 1), loud[:timers] > idle[:timers] || !File.exist?("/proc/self/timers"),
              [seconds_of(inner, :cpu, under: "first_job"), seconds_of(profile, :cpu, under: "second_job")]]
    RUBY
    expect([quiet, loud]).to eq([true, true])
    expect(seconds).to match([be_within(0.06).of(0.4), be_within(0.06).of(0.2)])
  end

  it "does not close a file that has taken the number of its descriptor", :perf do
    contents = answer_of(<<~'RUBY')
      recording = Profiler.start
      number = Dir["/proc/self/fd/*"].find { |link| (File.readlink(link) rescue "").include?("perf_event") }[/\d+\z/].to_i
      Probe.close_descriptor(number)
      files = Array.new(20) { File.open("/proc/self/comm") }
      raise "the number was not reused" unless files.map(&:fileno).include?(number)
      burn(0.3)
      recording.stop
      answer files.map(&:read).uniq.size
    RUBY
    expect(contents).to eq(1)
  end

  it "takes few descriptors however many threads work", :perf do
    taken = answer_of(<<~RUBY)
      before = kernel_resources[:descriptors]
      answer(Profiler.profile do
        Array.new(80) { Thread.new { burn(0.01); sleep } }.each { |thread| asleep(thread) }
        kernel_resources[:descriptors] - before
      end.value)
    RUBY
    expect(taken).to be_between(1, 33)
  end

  it "works as nobody with perf denied, and says what rate it reached" do
    profile = profile_of(<<~RUBY)
      Probe.deny_perf
      if Process.uid.zero?
        File.chmod(0o777, File.dirname(ENV.fetch("SPEC_VALUE")))
        Process::Sys.setresgid(65_534, 65_534, 65_534)
        Process::Sys.setresuid(65_534, 65_534, 65_534)
      end
      Profiler.profile { first_job(0.6); second_job(0.2) }
    RUBY
    tick_hz = 1 / Process.clock_getres(Process::CLOCK_MONOTONIC_COARSE)
    expect(profile.total(:cpu) / 1e9).to be_within(0.024).of(0.8)
    expect(seconds_of(profile, :cpu, under: "first_job")).to be_within(0.08).of(0.6)
    expect(profile.stats[:frequency]).to be_within(30).percent_of([tick_hz, 997].min)
    expect(profile.stats[:notes]).to include(/perf_event_open failed/) if tick_hz < 900
  end
end

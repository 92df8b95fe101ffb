# frozen_string_literal: true

RSpec.describe "scheduler: true" do
  before { skip Profiler.unavailable[:scheduler] unless Profiler.capabilities[:scheduler] }

  def turns_of(profile, thread = "main")
    profile.spans.select { _1.kind == "scheduler" && _1.thread_name == thread }
  end

  def seconds_by_turn(...) = turns_of(...).group_by { _1.attributes[:name] }.transform_values { _1.sum(&:duration) }

  # Runs the script on one CPU, beside a process that wants all of it.
  def beside_a_rival(script)
    answer_of(<<~RUBY)
      cpu = File.read("/proc/self/status")[/^Cpus_allowed_list:.*?(\\d+)$/, 1]
      system("taskset", "-apc", cpu, Process.pid.to_s, out: File::NULL, exception: true)
      rival = fork { burn(30) }
      def run_delay = File.read("/proc/thread-self/schedstat").split[1].to_i / 1e9
      begin
        Process::Sys.setresuid(65_534, 65_534, 0) if Process.uid.zero?
        value = begin\n#{script}\nend
      ensure
        Process::Sys.setresuid(0, 0, 0) if #{Process.uid.zero?}
        Process.kill("KILL", rival)
      end
      answer [value, cpu]
    RUBY
  end

  it "tells preemption from sleep without privilege, as the kernel's own sums do" do
    (pprof, cpu_time, delay), cpu = beside_a_rival(<<~RUBY)
      profile = Profiler.profile(scheduler: true) do
        sleep 0.1
        before = [cpu_now, run_delay]
        burn(0.15)
        [cpu_now - before[0], run_delay - before[1]]
      end
      [profile.to_pprof, *profile.value]
    RUBY
    profile = parse(pprof)
    seconds = seconds_by_turn(profile)
    expect(seconds["asleep"]).to be >= 0.099
    expect(seconds["on CPU"]).to be_between(cpu_time - 0.005, cpu_time + 0.1)
    expect(seconds["preempted"]).to be_between(0.8 * delay, delay + 0.05).and be > 0.05
    expect(seconds.values.sum).to be_within(0.001).of(profile.duration)
    expect(turns_of(profile).filter_map { _1.attributes[:cpu] }.uniq).to eq([cpu])
  end

  it "says in a slow call's report how long it was kept from a CPU" do
    (preempted, delay, text), = beside_a_rival(<<~RUBY)
      capture = nil
      watch = Profiler.watch(scheduler: true, slower_than: 0) { capture = _1 }
      watch.measure("earlier") { burn(0.1) }
      burn(0.05)
      delay = watch.measure("work") { run_delay.then { |before| burn(0.15) || (run_delay - before) } }
      [capture.preempted, delay, capture.to_s]
    RUBY
    expect(preempted).to be_between(0.8 * delay, delay + 0.05)
    expect(text).to match(/ready to run but without a CPU.*\n  of which runnable without a CPU: /m)
  end

  it "follows threads that come and go, and only for the recordings that ask" do
    plain = Profiler.start
    profile = Profiler.profile(scheduler: true) { named_thread("worker") { sleep(0.05) && burn(0.02) }.join }
    expect(seconds_by_turn(profile, "worker")).to include("asleep" => be >= 0.049, "on CPU" => be >= 0.019)
    expect(turns_of(plain.stop)).to be_empty
  end

  it "goes on in a forked child, and leaves no descriptor or ring behind" do
    child, during, after = answer_of(<<~RUBY)
      rings = -> { File.read("/proc/self/maps").scan("perf_event").size }
      recording = Profiler.start(scheduler: true, frequency: 99)
      reader, writer = IO.pipe
      Process.detach(fork { sleep(0.05) && writer.write(recording.stop.to_pprof) })
      writer.close
      held = [rings.call, Dir["/proc/self/fd/*"].count { (File.readlink(_1) rescue "").include?("perf") }]
      answer [reader.read, held, recording.stop && rings.call]
    RUBY
    expect(seconds_by_turn(parse(child))["asleep"]).to be >= 0.04
    expect([during, after]).to match([[be >= 1, 0], 0])
  end

  it "counts the switches that did not fit, and leaves their time out" do
    profile = profile_of(<<~RUBY)
      recording = Profiler.start(scheduler: true, frequency: 1)
      system("taskset", "-apc", File.read("/proc/self/stat").split[38], Process.pid.to_s, out: File::NULL)
      # The sampler's thread, which empties the ring, then gets little of that CPU.
      sampler = eventually { Dir["/proc/self/task/*"].find { File.read("\#{_1}/comm") == "stackprof_rs\\n" } }
      system("chrt", "--idle", "--pid", "0", File.basename(sampler), exception: true)
      IO.popen("cat", "r+") do |echo|
        eventually do
          10_000.times { echo.syswrite("x") && echo.sysread(1) }
          recording.snapshot.stats[:lost][:scheduler_ring_full]
        end
      end
      sleep 0.2
      recording.stop
    RUBY
    expect(profile.stats[:lost]).to include(scheduler_ring_full: be_positive)
    expect(seconds_by_turn(profile).values.sum).to be < profile.duration
    expect(turns_of(profile).each_cons(2).map { |a, b| b.started_at - a.started_at - a.duration }).to all(be > -1e-6)
  end

  it "names the cause where perf is denied, and lets the middleware serve all the same" do
    message, obstacle, status = answer_of(<<~RUBY)
      require "#{ROOT}/spec/support/seccomp"
      Seccomp.deny(:perf_event_open)
      Profiler.logger = Class.new { def error(_) = nil }.new
      message = begin; Profiler.start(scheduler: true); rescue Profiler::PermissionError => e; e.message; end
      status = Gem::Specification.find_all_by_name("rack").empty? ? 200 : require("tmpdir") && Dir.mktmpdir do |path|
        app = Profiler::Middleware.new(->(_) { [200, {}, []] }, path:, scheduler: true)
        app.call("PATH_INFO" => "/").first.tap { app.stop }
      end
      answer [message, Profiler.unavailable[:scheduler], status]
    RUBY
    expect([message, obstacle, status]).to match([/cannot record the scheduler.*seccomp/, message, 200])
  end

  it "is refused by a StackRecorder" do
    expect { Profiler::StackRecorder.new.start(scheduler: true) }.to raise_error(ArgumentError, /no timeline/)
  end
end

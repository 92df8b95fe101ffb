# frozen_string_literal: true

require "json"
require_relative "../support/tracing"

RSpec.describe "Profiler.tracer", :in_folder, :ptrace do
  def probe(name) = File.exist?(name)

  # The names that were looked for.
  def probes(trace) = trace.syscalls.filter_map { |call| call.args[/"(probe.*?)"/, 1] }

  def without_gc
    GC.disable
    yield
  ensure
    GC.enable
  end

  it "records a call with its result, time and place, and keeps the block's value" do
    began = Time.now.to_f
    trace = Profiler.tracer(only: "%file") { [probe("probe"), 42].last }
    expect(trace).to have_attributes(value: 42, size: 1, dropped: 0, signals: [])
    expect(trace[0]).to eq(trace.last).and have_attributes(
      name: /stat/, args: /"probe"/, retval: -1, errno: "ENOENT", pid: Process.pid, tid: Process.pid,
      timestamp: be_between(began, Time.now.to_f), duration: be_between(0, Time.now.to_f - began),
      line: method(:probe).source_location.join(":"), to_s: /= -1 ENOENT \(No such file or directory\) </
    )
    expect([trace[1], trace[-2], trace[0..]]).to eq([nil, nil, trace.to_a])
  end

  it "gives backtraces as caller does" do
    theirs, ours = answer_of(<<~RUBY)
      class Shelf
        def self.look = new.public_send(:find)
        def find(*) = File.exist?(Name)
      end
      Name = Object.new
      def Name.to_path = ($caller = caller; "probe")
      call = Profiler.tracer(only: "%file") { Shelf.look }[0]
      answer [$caller, call.backtrace]
    RUBY
    expect(ours).to eq(theirs)
  end

  it "shows none of its own calls, nor those of a collector, a sampler or another tracer", :untyped do
    work = lambda do
      Profiler.collector { probe("probe 1") }
      Profiler.tracer { probe("probe 2") }
      Profiler.profile { count_to(2_000_000) }
    end
    work.call
    without_gc do
      expect(Profiler.tracer { nil }.size).to eq(0)
      trace = Profiler.tracer(&work)
      expect(trace.map(&:name) - %w[brk mmap munmap mprotect prctl getpid]).to match([/stat/, /stat/])
    end
  end

  it "follows the threads, fibers and children of the block, and other threads only on request" do
    # On older Rubies, this leaves a native thread for the next Thread to reuse.
    Thread.new { nil }.join
    requests, replies = Array.new(2) { Queue.new }
    bystander = asleep(Thread.new { loop { replies << probe(requests.pop) } })
    Thread.new { nil }.join
    current, all = %i[current all].map do |threads|
      Profiler.tracer(threads:) do
        Thread.new { Thread.new { probe("probe thread") }.join }.join
        Fiber.new { probe("probe fiber") }.resume
        Process.wait(fork { exit!(probe("probe fork")) })
        system("/bin/sh", "-c", "test -e probe_shell")
        requests << "probe bystander"
        replies.pop
      end
    end
    bystander.kill.join
    expect(probes(current)).to eq(["probe thread", "probe fiber", "probe fork", "probe_shell"])
    expect(probes(all)).to eq([*probes(current), "probe bystander"])
    thread, fiber, child, shell, other = all.syscalls.select { |call| call.args.include?('"probe') }
    expect([thread, fiber, other]).to all(have_attributes(pid: Process.pid, backtrace: include(/probe'/)))
    expect([child, shell].map { |call| call.backtrace.first }).to match([/fork'/, /system'/])
    expect([thread, fiber, child, shell, other].map(&:tid).uniq.size).to eq(5)
    expect(all.syscalls.find { |call| call.name == "exit_group" }).to have_attributes(retval: nil, duration: nil)
  end

  it "records signals, and still delivers them" do
    caught = false
    before = trap("USR1") { caught = true }
    # The signal may reach an idle native thread, and so come late. Ruby would call a wait on a queue a deadlock.
    trace = Profiler.tracer(threads: :all) { system("kill -USR1 #{Process.pid}; true") && eventually { caught } }
    expect(trace.signals).to include(have_attributes(name: "SIGUSR1", pid: Process.pid, details: /si_code=SI_USER/))
  ensure
    trap("USR1", before)
  end

  it "runs in several threads at once" do
    gate = Queue.new
    threads = Array.new(4) { |n| Thread.new { Profiler.tracer { gate.pop && 20.times { probe("probe #{n}") } } } }
    threads.each { asleep(_1) }.each { gate << true }
    expect(threads.map { |thread| probes(thread.value).tally }).to eq(Array.new(4) { |n| { "probe #{n}" => 20 } })
  end

  it "sums up by name and by line" do
    File.write("there", "")
    trace = Profiler.tracer(only: [/stat/, :openat]) do
      30.times { probe("probe") }
      2.times { File.open("there", &:size) }
    end
    by_name, by_line = %i[name line].map { |by| trace.summary(by:) }
    expect(by_name["openat"]).to have_attributes(calls: 2, errors: 0, duration: be > 0)
    expect(by_line.map { [_1.key, _1.calls, _1.errors] })
      .to eq([[method(:probe).source_location.join(":"), 30, 30], ["#{__FILE__}:#{__LINE__ - 5}", 4, 0]])
    expect(by_line.to_s).to match(/^ +30 +30 +0\.\d+  .*tracer_spec.rb:\d+  \(30 \w+\)$/).and match(/34 +30 .* total/)
  end

  it "cuts buffers and the trace at their limits, and counts what it drops" do
    trace = Profiler.tracer(only: :write, max_events: 2, string_limit: 300) do
      [300, 301, 1, 1, 1].each { |size| File.write("file", "x" * size) }
    end
    expect(trace.map(&:args)).to match([/"x{300}", 300/, /"x{300}"\.\.\., 301/])
    expect(trace).to have_attributes(dropped: 3, to_s: /3 more events were dropped/)
    expect(trace.to_profile.stats[:lost]).to eq(syscalls_dropped: 3)
  end

  it "shows raw numbers for a call that it does not know" do
    trace = Profiler.tracer(only: :getpriority) { Process.getpriority(Process::PRIO_PROCESS, 0) }
    expect(trace[0].args).to match(/\A0, 0(, (0|0x\h+)){4}\z/)
  end

  it "becomes a profile that survives a file, and Chrome trace events" do
    trace = Profiler.tracer { 3.times { probe("probe") } && system("/bin/true") }
    profile = parse(trace.to_profile.to_pprof)
    expect(profile.total(:samples)).to eq(trace.syscalls.size)
    expect(profile.total(:wall) / 1e9).to be_within(1e-6).of(trace.summary.sum(&:duration))
    expect(samples_of(profile, under: "#probe", errno: "ENOENT").size).to eq(3)
    expect(profile.spans.size).to eq(trace.size)

    call = trace.find { |event| event.to_s.include?("probe") }
    expect(JSON.parse(Profiler.to_tef(trace)).size).to eq(trace.size)
    expect(JSON.parse(Profiler.to_tef([call])).first).to include(
      "name" => call.name, "ph" => "X", "ts" => be_within(1).of(call.timestamp * 1e6), "tid" => call.tid,
      "dur" => be_within(0.01).of(call.duration * 1e6), "args" => include("args" => call.args, "retval" => -1)
    )
  end

  it "lets exceptions and throws through, and lets go" do
    expect { Profiler.tracer { raise IOError } }.to raise_error(IOError)
    expect(catch(:out) { Profiler.tracer { throw :out, 1 } }).to eq(1)
    expect(File.read("/proc/thread-self/status")).to match(/^TracerPid:\s+0$/)
  end

  it "names the app's innermost line beside a library's", :in_folder do
    trace = Profiler.tracer(only: /mkdir/) { %w[a b].each { FileUtils.mkdir(_1) } }
    here = "#{__FILE__}:#{__LINE__ - 1}"
    expect(trace.summary(by: :line).first).to have_attributes(key: /fileutils.rb:\d+/, app_lines: { here => 2 })
    expect(trace.summary(by: :line).to_s).to include("  2 from #{here}\n")
    expect([trace.summary(by: :app_line).map(&:key), trace.map(&:app_line)]).to eq([[here], [here, here]])
  end

  it "bills YJIT's mprotect calls to no line", :yjit do
    rows = answer_of(<<~RUBY, flags: %w[--yjit --yjit-call-threshold=1])
      answer Profiler.tracer(only: "mprotect") { count_to(9) }.summary(by: :line).map(&:key)
    RUBY
    expect(rows).to eq(["(Ruby's JIT compiler)"])
  end

  it "refuses bad arguments before the block runs", :untyped do
    { only: [:opn, [], 3, /nothing/, "%files"], threads: [:main], max_events: [0, 1.5], string_limit: [-1], olny: [1] }
      .each do |name, values|
      values.each do |value|
        expect do
          Profiler.tracer(name => value) do
            raise
          end
        end.to raise_error(ArgumentError, /#{name}/)
      end
    end
    [0, "1", Float::NAN].each do |bad|
      expect do
        Profiler.tracer(bad) do
          raise
        end
      end.to raise_error(ArgumentError, /timeout/)
    end
    expect { Profiler.tracer }.to raise_error(ArgumentError, /needs a block/)
    expect { Profiler.tracer { nil }.summary(by: :file) }.to raise_error(ArgumentError, /:name or :line/)
    [nil, [1]].each { |bad| expect { Profiler.to_tef(bad) }.to raise_error(ArgumentError, /to_tef needs/) }
  end

  describe "syscalls: true" do
    it "puts calls on the timeline, without the sampler's own or any data" do
      # Ruby reads a CPU clock to time each collection.
      GC.measure_total_time = false
      profile = Profiler.profile(syscalls: true) do
        File.write("file", "secret")
        Thread.new { probe("probe") }.join
        GC.start
        count_to(10_000_000)
      end
      calls = profile.spans.select { |span| span.kind == "syscall" }.map(&:attributes)
      expect(calls).to include(include(name: "write", args: /""\.\.\., 6/, result: "6"), include(args: /"probe"/))
      expect(calls.map { _1[:name] }).not_to include("timer_create", "perf_event_open", "clock_gettime", "rt_sigreturn")
      expect(profile.spans.map(&:kind)).not_to include("signal")
      expect(samples_of(profile, under: "count_to").size).to be > 3
    ensure
      GC.measure_total_time = true
    end

    it "has no calls from starting, snapshots or stopping", :untyped do
      profile = without_gc { Profiler.start(syscalls: true, threads: :current).tap(&:snapshot).stop }
      expect(profile.spans.filter_map { _1.attributes[:name] } - %w[brk mmap munmap mprotect]).to be_empty
    end

    it "is in snapshots, and stops from another thread" do
      recording = Profiler.start(syscalls: true, threads: :current)
      probe("probe 1")
      early = recording.snapshot
      probe("probe 2")
      found = [early, Thread.new { recording.stop }.value].map { _1.spans.filter_map { |s| s.to_s[/probe \d/] } }
      expect(found).to eq([["probe 1"], ["probe 1", "probe 2"]])
    end

    it "is refused where there is no timeline" do
      expect { Profiler::StackRecorder.new.start(syscalls: true) }.to raise_error(ArgumentError, /syscalls/)
    end
  end
end

# frozen_string_literal: true

RSpec.describe "trace.dat", :any_ruby, :in_folder do
  before { skip "trace-cmd is not installed" if system("trace-cmd", out: File::NULL).nil? }

  let(:event) { Struct.new(:buffer, :thread, :tid, :cpu, :ns, :name, :text) }

  # trace-cmd 3.1 crashes at its end if a file with buffers was filtered, so its output is not buffered.
  def report(path, *options)
    run_command("stdbuf", "-oL", "trace-cmd", "report", "-t", *options, path).out.lines.drop(1).map do |line|
      fields = /\A *(?:(\w+): +)?(.*)-(\d+) +\[(\d+)\] +(\d+)\.(\d+): (\w+): +(.*)/.match(line) or raise line
      event.new(fields[1], fields[2], fields[3].to_i, fields[4].to_i, (fields[5] + fields[6]).to_i, *fields[7..])
    end
  end

  def monotonic_ns = Process.clock_gettime(Process::CLOCK_MONOTONIC, :nanosecond)

  def needs(feature) = (skip Profiler.unavailable[feature] unless Profiler.capabilities[feature])

  it "has every sample, span, system call and switch, alike in each version" do
    %i[scheduler syscalls].each { needs(_1) }
    began = monotonic_ns
    profile = Profiler.profile(scheduler: true, syscalls: true, threads: :current) do
      Profiler.with_labels(tenant: "a\nb") { Profiler.span("sql", name: "User %s Load") { first_job(0.03) } }
      File.exist?("missing.txt")
      sleep 0.02
    end
    { "7.dat" => {}, "plain.dat" => { compression: :none }, "6.dat" => { version: 6 } }.each do |path, options|
      profile.write(path, **options)
    end
    events = report("7.dat")
    expect([report("plain.dat"), report("6.dat")]).to all(eq(events))
    expect(events.map(&:ns)).to all(be_between(began, monotonic_ns))

    named = events.group_by(&:name)
    samples = named.values_at("ruby_sample", "ruby_gvl_wait").flatten.compact
    timed = profile.each_sample.select(&:time)
    expect(samples.sum { _1.text[/cpu_ns=(\d+)/, 1].to_i }).to eq(timed.sum { _1.values[:cpu] })
    expect(samples).to all(have_attributes(buffer: "ruby", thread: "main", tid: Process.pid))
    expect(samples.map(&:text)).to include(/\Arunning Work#count_to \(.*work.rb:\d+\).*\[tenant=a\\nb\].* < Work#burn/)

    span = profile.spans.find { _1.kind == "sql" }
    expect(named["ruby_span_end"].first.ns - named["ruby_span_begin"].first.ns).to eq((span.duration * 1e9).round)
    expect(named["ruby_span_begin"].first.text).to start_with("sql User %s Load")
    expect(named["syscall_enter"].size).to eq(profile.spans.count { _1.kind == "syscall" })
    expect(named["syscall_enter"]).to include(have_attributes(buffer: "syscalls", text: /"missing.txt".*_spec.rb:\d+/))
    expect(named["syscall_exit"].map(&:text)).to include(/= -1 ENOENT/)
    expect(named["sched_switch"].map(&:text)).to include(/\Amain:#{Process.pid} .* S ==> /, /==> main:#{Process.pid} /)
    arrivals = named["sched_switch"].select { _1.tid.zero? }
    samples.each { |it| arrivals.reverse.find { _1.ns <= it.ns }&.then { expect(it.cpu).to eq(_1.cpu) } }
  end

  it "names its clock in the option that trace-cmd parses as a string" do
    profile = Profiler.profile { first_job(0.01) }
    [6, 7].each do |version|
      profile.write("a.dat", version:, compression: :none)
      expect(File.binread("a.dat")).to include([4, 7, "[mono]"].pack("vVZ*"))
    end
  end

  it "can be filtered by field" do
    Profiler.profile(out: "a.dat") { first_job(0.03) || sleep(0.05) }
    found = report("a.dat", "-F", 'ruby_sample: state == "blocked" && function == "Kernel#sleep" && wall_ns > 1000')
    expect(found.map(&:text)).to all(start_with("blocked Kernel#sleep")).and be_any
  end

  it "prints tracepoints by the kernel's formats, for this process alone, also from a saved profile" do
    needs(:kernel_events)
    mounts = File.read("/proc/self/mounts")
    program = "Thread.new { Process.kill(0, Process.ppid) }.join; system('kill -0 $$')\n" \
              "Process.kill('WINCH', child = spawn('sleep', '0.02')); Process.wait(child)"
    outcome = stackprof_rs("run", "-o", "a.pb.gz", "--scheduler", "--kernel-events", "sched:sched_switch",
                           "--kernel-events", "syscalls:sys_enter_kill,signal:signal_generate", "--",
                           RbConfig.ruby, "-e", program)
    expect(outcome.status).to be_success
    profile = Profiler::Profile.read("a.pb.gz")
    kills = profile.spans.select { _1.attributes[:name] == "syscalls:sys_enter_kill" }
    expect(kills.map { _1.attributes[:sig] }).to eq(["0", Signal.list["WINCH"].to_s])
    expect(kills.map(&:thread_id).uniq.size).to eq(2)

    expect(stackprof_rs("convert", "--file-version", "6", "a.pb.gz", "a.dat").status).to be_success
    named = report("a.dat").group_by(&:name)
    expect(named["sys_enter_kill"].last.text).to match(/\Apid: 0x\h{8}, sig: 0x0000001c\z/)
    expect(named["sched_switch"].map(&:text)).to include(/:#{profile.pid} \[1\d\d\] S ==> /, /==> main:#{profile.pid}/)
    expect(File.read("/proc/self/mounts")).to eq(mounts)
    expect { Profiler.start(kernel_events: ["sched:nothing"]) }.to raise_error(ArgumentError, /sched:nothing/)
  end

  it "refuses tracepoints without the privilege, before the work runs" do
    expect(answer_of(<<~RUBY)).to match(/cannot record sched:sched_switch.*root/)
      Process::Sys.setresuid(65_534, 65_534, 0) if Process.uid.zero?
      begin
        Profiler.profile(kernel_events: ["sched:sched_switch"]) { abort "it ran" }
      rescue Profiler::PermissionError => e
        Process::Sys.setresuid(0, 0, 0) if #{Process.uid.zero?}
        answer e.message
      end
    RUBY
  end

  it "keeps the old file, and leaves no part of the new one, when the disk fills" do
    File.write("a.dat", "old")
    expect(answer_of(<<~RUBY)).to match(/cannot write a.dat: File too large/)
      profile = Profiler.profile { burn(0.05) }
      trap("XFSZ", "IGNORE")
      Process.setrlimit(:FSIZE, 6000)
      begin; profile.write("a.dat", version: 6); rescue Profiler::SerializeError => e; answer e.message; end
    RUBY
    expect([Dir.children("."), File.read("a.dat")]).to eq([["a.dat"], "old"])
  end

  it "goes to an IO too, and names what is wrong with the options or the profile" do
    profile = Profiler.profile { burn(0.02) }.write("a.dat")
    expect(StringIO.new.tap { profile.write(_1, format: :trace_dat) }.string).to eq(File.binread("a.dat"))
    expect { Profiler::Profile.read("a.dat") }.to raise_error(Profiler::FormatError, /trace-cmd report/)
    expect { profile.write("b.dat", version: 5) }.to raise_error(ArgumentError, /version must be 7 or 6/)
    expect { profile.write("b.dat", version: 6, compression: :zstd) }.to raise_error(ArgumentError, /must be none/)
    expect { parse("a;b 1\n").write("b.dat") }.to raise_error(Profiler::UnsupportedError, /needs a timeline/)
    expect(Dir.children(".")).to eq(["a.dat"])
  end
end

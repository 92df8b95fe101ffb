# frozen_string_literal: true

RSpec.describe "Profiler.continuous to a folder", :in_folder do
  def stored(folder = "out") = Dir["#{folder}/*.pb.gz"].map { |file| Profiler::Profile.read(file) }

  def export(**options) = @exporter = Profiler.continuous(to: "out", **options)

  after { @exporter&.stop }

  it "stores labelled windows that follow one another and add up to the CPU clock" do
    export(service: "shop", version: 7, every: 0.05, labels: { region: "eu" })
    first_job(0.3)
    eventually { @exporter.stats[:delivered] >= 2 }
    expect(@exporter.stop(timeout: 60).stats).to include(dropped: 0, queued: 0, windows: stored.size)
    all = stored.first.merge(stored.drop(1))
    expect(all.total(:cpu) / 1e9).to be >= 0.29
    expect(all.labels).to include(service: ["shop"], version: ["7"], region: ["eu"], host: [Etc.uname[:nodename]])
    expect(all.labels[:thread_name].grep(/stackprof_rs/)).to be_empty
    stored.each_cons(2) { |one, later| expect(later.started_at).to be_within(0.01).of(one.started_at + one.duration) }
    eventually { Thread.list.filter_map(&:name).grep(/stackprof_rs export/).empty? }
  end

  it "deletes its oldest files past max_bytes, and no others" do
    export(max_bytes: 8000)
    File.write("out/mine.pb.gz", "x")
    30.times { @exporter.flush(timeout: 60) }
    expect(Dir["out/2*"].sum { File.size(_1) }).to be_between(2000, 8000)
    expect(File.read("out/mine.pb.gz")).to eq("x")
  end

  it "goes on in forks and daemons, and stores each one's last window at exit" do
    child = answer_of(<<~RUBY)
      # On a busy machine, other threads get a turn just before the fork.
      Process.singleton_class.prepend(Module.new { def daemon(...) = Thread.pass || super })
      Profiler.continuous(to: "out")
      burn(0.05)
      answer(Process.wait(fork { second_job(0.1) }))
      reader, writer = IO.pipe
      fork { Process.daemon(true, true); first_job(0.1) }
      writer.close
      reader.read
    RUBY
    own = stored.select { |profile| profile.pid == child }
    expect(own.map { |profile| profile.total(:cpu) / 1e9 }).to match([be >= 0.09])
    expect(stored.count { |profile| samples_of(profile, under: "first_job").any? }).to eq(1)
    expect(stored.size).to eq(4)
  end

  it "keeps the window when Process.daemon fails" do
    run_ruby('Profiler.continuous(to: "out"); first_job(0.1); Process.daemon(:too, :many, :arguments) rescue nil')
    expect(stored.count { |profile| samples_of(profile, under: "first_job").any? }).to eq(1)
  end

  it "stores the last window though building it takes longer than the timeout" do
    export
    allow(@exporter).to(receive(:end_window).and_wrap_original { |original| sleep(2.1) && original.call })
    expect(@exporter.stop.stats).to include(delivered: 1, dropped: 0)
  end

  it "flushes and stops in a trap handler" do
    expect(answer_of(<<~RUBY)).to eq([true, 2])
      exporter = Profiler.continuous(to: "out")
      trap("USR1") { answer([exporter.flush(timeout: 60), exporter.stop(timeout: 60).stats[:delivered]]); exit }
      Process.kill("USR1", $$)
      sleep
    RUBY
  end

  it "lowers its rate to stay within its budget", :any_ruby do
    # Deep stacks and few windows, since the rate falls only where samples are what costs.
    export(every: 1, frequency: 2000, budget: 0.00001)
    eventually { descend(200) { burn(0.1) } || @exporter.stats[:frequency] < 2000 }
    expect(@exporter.stats[:overhead]).to be > 0.00001
    eventually { stored.any? { _1.stats[:requested_frequency] < 2000 } }
  end

  it "takes its settings from the environment, and can be disabled there", :any_ruby do
    env = { "STACKPROF_RS_TO" => "out", "STACKPROF_RS_SERVICE" => "cron", "STACKPROF_RS_LABELS" => "a=1, b=x=y",
            "STACKPROF_RS_EVERY" => "1m", "STACKPROF_RS_MAX_BYTES" => "1MB" }
    script = 'require "stackprof_rs/autostart"; burn(0.03); answer($LOADED_FEATURES.grep(/net.http|openssl|json/))'
    answer_of(script, env: { **env, "STACKPROF_RS_DISABLE" => "1" })
    expect(Dir["*"]).to be_empty
    expect(answer_of(script, env:)).to be_empty
    expect(stored.map(&:labels)).to match([include(service: ["cron"], a: ["1"], b: ["x=y"])])
  end

  it "names a bad option, but shows no secret", :any_ruby do
    [{ every: 0 }, { service: "a b" }, { labels: { "a-b": 1 } }, { budget: 5 }, { threads: :current }, { to: "" },
     { to: "ftp://u:SECRET@h" }, { to: "http://u:SE CRET@h" }, { to: "localhost:4040" },
     { headers: { a: "SECRET\r\nb: c" } }].each do |options|
      expect { export(**options) }.to raise_error(ArgumentError, /#{options.keys.first}/) do |error|
        expect([error, error.cause].inspect).not_to include("CRET")
      end
    end
    File.write("out", "")
    expect { export }.to raise_error(Profiler::Error, /cannot make the folder/)
  end

  it "counts allocations over a folder's windows, but live objects only once" do
    skip Profiler.unavailable[:heap] unless Profiler.capabilities[:heap]
    answer_of(<<~RUBY)
      exporter = Profiler.continuous(to: "out", allocations: true, heap: true)
      $kept = Array.new(2) { Array.new(200_000) { Object.new }.tap { 3.times { GC.start }; exporter.flush(timeout: 60) } }
    RUBY
    stackprof_rs("merge", "out", "-o", "all.pb.gz")
    all = Profiler::Profile.read("all.pb.gz")
    expect(all.total(:alloc_objects)).to eq(stored.sum { _1.total(:alloc_objects) }).and be > 200_000
    expect(all.total(:inuse_objects)).to eq(stored.last.total(:inuse_objects)).and be > 200_000
  end

  it "is read as a folder, with a time range", :any_ruby do
    export
    first_job(0.1)
    @exporter.flush(timeout: 60)
    # To the next whole second, which a flag can name.
    sleep 1 - Time.now.subsec
    middle = Time.now.getlocal("+02:00").strftime("%FT%T%z")
    @exporter.flush(timeout: 60)
    second_job(0.1)
    @exporter.stop(timeout: 60)
    jobs = ->(*flags) { stackprof_rs("merge", "out", "-f", "folded", "-o", "-", *flags).out.scan(/\w+_job/).uniq.sort }
    expect([jobs.call("--since", "1h"), jobs.call("--since", middle), jobs.call("--until", middle)])
      .to eq([%w[first_job second_job], %w[second_job], %w[first_job]])
    expect(stackprof_rs("report", "out", "--until", "2d").err).to match(/no profile in out was taken until/)
    expect(stackprof_rs("view", "out", "--since", "2025-02-31").err).to match(/--since takes/)
  end
end

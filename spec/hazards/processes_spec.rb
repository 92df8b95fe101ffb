# frozen_string_literal: true

RSpec.describe "Processes under the sampler", :in_folder do
  let(:signal_state) { "grep -E '^Sig(Blk|Ign|Pnd)' /proc/self/status" }

  it "gives exec a clean start, even while a child holds the sampler's descriptors" do
    program = "i=0; while [ $i -lt 100000 ]; do i=$((i+1)); done; #{signal_state}"
    plain = run_ruby("exec 'sh', '-c', #{program.dump}")
    profiled = run_ruby(<<~RUBY, env: { "STACKPROF_RS_SIGNAL" => "PWR" })
      Profiler.start(frequency: 10_000)
      parent = Process.pid
      fork { sleep 0.01 while Process.ppid == parent; exit! }
      burn(0.05)
      exec "sh", "-c", #{program.dump}
    RUBY
    expect(profiled.status).to be_success
    expect(profiled.out).to eq(plain.out).and include("SigBlk")
  end

  it "runs system and spawn as they would run without it, and goes on after a failed exec" do
    same, seconds = answer_of(<<~RUBY)
      plain = `#{signal_state}`
      recording = Profiler.start(frequency: 10_000)
      (exec "/no/such/program" rescue Errno::ENOENT)
      first_job(0.2)
      profile = recording.snapshot
      same = Array.new(30) { system("true") && Process.wait2(spawn("true")).last.success? && `#{signal_state}` == plain }
      answer [same.uniq, seconds_of(profile, :cpu, under: "first_job")]
    RUBY
    expect(same).to eq([true])
    expect(seconds).to be_within(0.04).of(0.2)
  end

  %i[all current].each do |threads|
    it "goes on in a forked child, with none of the parent's samples or its file (threads: #{threads})" do
      child = answer_of(<<~RUBY)
        asleep(Thread.new { sleep })
        Profiler.profile(out: "app.pb.gz", threads: :#{threads}) do
          first_job(0.2)
          answer Process.wait(fork { second_job(0.3) })
        end
      RUBY
      parent, forked = ["app.pb.gz", "app.#{child}.pb.gz"].map { |path| Profiler::Profile.read(path) }
      expect(%w[first_job second_job].map { |job| seconds_of(parent, :cpu, under: job) }).to match([be > 0.15, 0])
      expect(%w[first_job second_job].map { |job| seconds_of(forked, :cpu, under: job) }).to match([0, be > 0.25])
      expect(forked.each_sample.map { |sample| sample.labels[:thread_id] }.uniq).to eq([child.to_s])
      expect(forked.pid).to eq(child)
    end
  end

  it "forks from any thread while others serialize", :exhaustive do
    statuses = answer_of(<<~RUBY)
      recorder = Profiler::StackRecorder.new.start(frequency: 10_000)
      2.times { Thread.new { loop { recorder.serialize!; Thread.pass } } }
      forker = Thread.new do
        Array.new(40) do
          first_job(0.002)
          started, starting = IO.pipe
          pid = fork do
            starting.puts
            Thread.new { second_job(0.06) }.join
            profile = parse(recorder.serialize!)
            recorder.stop
            exit!(samples_of(profile, under: "first_job").empty? && samples_of(profile, under: "second_job").any?)
          end
          Process.kill("KILL", pid) unless IO.select([started], nil, nil, 10)
          Process.wait2(pid).last.exitstatus || :never_started
        end
      end
      answer forker.value
    RUBY
    # With no profiler loaded, Ruby 3.4 hangs in about one fork in a thousand beside busy threads.
    expect(statuses.count(:never_started)).to be <= (RUBY_VERSION.start_with?("3.4") ? 2 : 0)
    expect((statuses - [:never_started]).uniq).to eq([0])
  end

  it "samples the parent's other threads again after a fork" do
    profile = profile_of(<<~RUBY)
      Profiler.profile do
        worker = asleep(Thread.new { first_job(0.1); sleep; second_job(0.3) })
        Process.wait(fork { exit! })
        worker.run.join
      end
    RUBY
    expect(seconds_of(profile, :cpu, under: "second_job")).to be_within(0.06).of(0.3)
  end

  it "stops at the exit of a child that was forked while another thread ran a finalizer" do
    expect(answer_of(<<~RUBY)).to all(eq(0))
      Profiler.start(frequency: 10_000)
      began = Queue.new
      Thread.new { 100.times { ObjectSpace.define_finalizer(Object.new, proc { began.push(1) && sleep }) }; GC.start }
      began.pop
      answer Array.new(10) { Process.wait2(fork { burn(0.02) }).last.to_i }
      exit!(0)
    RUBY
  end

  it "leaves alone, in a child, the stacks of threads that were inside a Fiber", :linux do
    expect(answer_of(<<~RUBY)).to all(eq(0))
      Profiler.start(native: true)
      threads = Array.new(4) { asleep(Thread.new { descend(50) { Fiber.new { sleep }.resume } }) }
      answer Array.new(3) { Process.wait2(fork { burn(0.1); GC.start; exit!(threads.none?(&:alive?)) }).last.to_i }
    RUBY
  end

  it "goes on in a daemon" do
    run_ruby('Profiler.start(out: "app.pb.gz"); first_job(0.1); Process.daemon(true, true); second_job(0.2)')
    profile = Profiler::Profile.read(eventually { Dir["app.*.pb.gz"].first })
    expect(%w[first_job second_job].map { |job| seconds_of(profile, :cpu, under: job) }).to match([0, be > 0.15])
  end

  {
    "falling off the end" => ["nil", { exitstatus: 0 }],
    "exit" => ["exit 3", { exitstatus: 3 }],
    "abort" => ["abort", { exitstatus: 1 }],
    "an exception" => ["raise 'failed'", { exitstatus: 1 }],
    "SIGTERM" => ["Process.kill('TERM', $$); sleep", { termsig: 15 }]
  }.each do |name, (ending, status)|
    it "keeps the status and writes a whole file on #{name} without stop" do
      outcome = run_ruby(<<~RUBY, time_limit: 20)
        Profiler::StackRecorder.new.start
        Profiler.start(out: "app.pb.gz", frequency: 10_000)
        Thread.new { loop { Probe.spin_without_gvl(1) } }
        # The portable build takes no sample until a new thread has had a turn.
        Thread.pass
        first_job(0.1)
        #{ending}
      RUBY
      expect(outcome.status).to have_attributes(status)
      expect(seconds_of(Profiler::Profile.read("app.pb.gz"), :cpu, under: "first_job")).to be > 0.05
      expect(Dir.children(".")).to eq(["app.pb.gz"])
    end
  end

  it "works in an at_exit block that was registered before it was loaded, and in a finalizer" do
    outcome = run_command(RbConfig.ruby, "-I#{ROOT}/lib", "-r#{ROOT}/spec/support/prelude", "-e", <<~RUBY)
      at_exit { first_job(0.1); p samples_of(Profiler.stop, under: "first_job").any?; Profiler.start }
      require "stackprof_rs"
      ObjectSpace.define_finalizer($kept = Object.new, proc { p Profiler.stop.total(:wall).positive? })
      Profiler.start(out: "app.pb.gz")
    RUBY
    expect(outcome).to have_attributes(out: "true\ntrue\n", err: "", status: be_success)
  end
end

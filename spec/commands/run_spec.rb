# frozen_string_literal: true

RSpec.describe "stackprof-rs run", :in_folder do
  def ruby(script) = [RbConfig.ruby, "-r#{ROOT}/spec/support/prelude", "-e", script]

  def jobs(path) = %w[first_job second_job].select { |job| samples_of(Profiler::Profile.read(path), under: job).any? }

  it "profiles a program to its last at_exit, leaving its output and status alone" do
    outcome = stackprof_rs("run", "-o", "my app.pb.gz", "--", *ruby(<<~RUBY), "--", "-o", "$HOME; x")
      at_exit { second_job(0.1) }
      first_job(0.1)
      p ARGV, defined?(Profiler), StackprofRs.stop
      exit 7
    RUBY
    expect(outcome).to have_attributes(out: %(["-o", "$HOME; x"]\nnil\nnil\n), status: have_attributes(exitstatus: 7))
    expect(outcome.err).to include("wrote my app.pb.gz", 'report my\ app.pb.gz')
    expect(jobs("my app.pb.gz")).to eq(%w[first_job second_job])
  end

  it "passes on the sampling options, from flags and the environment", :linux do
    flags = %w[--max-depth 5 --threads current --max-memory 1.5MiB --metadata note=a,b=é --no-signals]
    stackprof_rs("run", *flags, *ruby("descend(20) { burn(0.1) }"), env: { "STACKPROF_RS_FREQUENCY" => "200" })
    profile = Profiler::Profile.read("profile.pb.gz")
    expect(profile).to have_attributes(metadata: { note: "a,b=é" },
                                       stats: include(requested_frequency: 200,
                                                      notes: [/no signals/]))
    expect(profile.each_sample.map { |sample| sample.frames.size }.max).to eq(5)
  end

  it "writes one file for each process, however it starts and ends" do
    pids = stackprof_rs("run", "-o", "app.pb.gz", "--", *ruby(<<~RUBY)).value
      first_job(0.1)
      pids = [fork { second_job(0.1) }, fork { second_job(0.1); exit!(0) }, spawn(*#{ruby("second_job(0.1)")})]
      Process.waitall
      answer pids
    RUBY
    others = pids.map { |pid| "app.#{pid}.pb.gz" }
    expect(Dir.children(".")).to contain_exactly("app.pb.gz", *others)
    expect(["app.pb.gz", *others].map { |path| jobs(path) }).to eq([["first_job"], *[["second_job"]] * 3])
  end

  it "gives the plain name to a Ruby that a shell starts" do
    stackprof_rs("run", "-o", "app.pb.gz", "--", "sh", "-c", '"$@"; true', "sh", *ruby("first_job(0.1)"))
    expect(Dir.children(".").to_h { |path| [path, jobs(path)] }).to eq("app.pb.gz" => ["first_job"])
  end

  it "works through bundle exec, for an app whose bundle does not hold the gem" do
    File.write("Gemfile", "")
    bundle = [RbConfig.ruby, Gem.bin_path("bundler", "bundle")]
    outcome = stackprof_rs("run", "-o", "app.pb.gz", *bundle, "exec", *ruby("first_job(0.1); p defined?(Bundler)"),
                           env: { "BUNDLE_GEMFILE" => File.expand_path("Gemfile") })
    expect(outcome).to have_attributes(out: %("constant"\n), status: be_success)
    expect(Dir["*.gz"].to_h { |path| [path, jobs(path)] }).to eq("app.pb.gz" => ["first_job"])
  end

  { "TERM" => 143, "INT" => 130 }.each do |signal, status|
    it "passes SIG#{signal} on, and still writes" do
      outcome = stackprof_rs("run", "--", *ruby('first_job(0.1); File.write("ready", ""); sleep')) do |pid|
        eventually { File.exist?("ready") }
        Process.kill(signal, pid)
      end
      expect([outcome.status.exitstatus, jobs("profile.pb.gz")]).to eq([status, ["first_job"]])
    end
  end

  it "says so when nothing was profiled" do
    expect(stackprof_rs("run", "true")).to have_attributes(status: be_success, err: /no profile was written/)
  end

  {
    %w[run] => [2, /needs a command/],
    %w[run -F 0 touch ran] => [2, /frequency must be a number from 1 to 10000, not 0/],
    %w[run --max-memory lots touch ran] => [2, /max_memory must be/],
    %w[run --frequncy 9 touch ran] => [2, /invalid option: --frequncy/],
    %w[run -o missing/app.pb.gz touch ran] => [1, /cannot write .*missing.*No such file/],
    %w[run -- no-such-command] => [127, /cannot run no-such-command: command not found/]
  }.each do |arguments, (status, cause)|
    it "refuses `#{arguments.join(" ")}` in one line, and runs nothing" do
      outcome = stackprof_rs(*arguments)
      expect(outcome).to have_attributes(out: "", err: /\Astackprof-rs: .*#{cause}.*\n\z/,
                                         status: have_attributes(exitstatus: status))
      expect(Dir.children(".")).to be_empty
    end
  end
end

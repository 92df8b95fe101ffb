# frozen_string_literal: true

RSpec.describe "stackprof-rs", :in_folder do
  let(:fixture) { "#{ROOT}/spec/fixtures/version_1.pb.gz" }

  it "reports a file, or standard input, by any metric" do
    expected = Profiler::Profile.read(fixture).to_s(metric: :wall, limit: 3)
    expect(stackprof_rs("report", fixture, "--metric", "wall", "-n",
                        "3").out).to eq(expected).and include("Kernel#sleep")
    expect(stackprof_rs("report", "-m", "wall", "-n3", "-", in: fixture).out).to eq(expected)
  end

  it "says what this machine allows" do
    outcome = stackprof_rs("doctor")
    expect(outcome).to have_attributes(status: be_success, out: /^yes +sampling.*trial profile reached \d+ Hz/m)
    expect(outcome.out).to include(*Profiler.unavailable.keys.map(&:to_s), *Profiler.unavailable[:gvl])
  end

  it "says how to get perf where it is denied", :linux do
    outcome = run_ruby("Probe.deny_perf; exec(*#{[RbConfig.ruby, "#{ROOT}/exe/stackprof-rs", "doctor"]})")
    expect(outcome.out).to match(/^no +high_frequency.*\n.*Operation not permitted.*seccomp/)
  end

  it "has help for every command, and a version", :any_ruby do
    expect(stackprof_rs("--help")).to have_attributes(status: be_success, out: include("run", "report", "doctor"))
    %w[run report view convert merge diff doctor].each do |name|
      expect(stackprof_rs(name,
                          "--help")).to have_attributes(status: be_success,
                                                        out: start_with("Usage: stackprof-rs #{name}"))
    end
    expect(stackprof_rs("--version").out).to eq("stackprof-rs #{StackprofRs::VERSION}\n")
  end

  {
    [] => [2, /give a command/],
    %w[profile] => [2, /unknown command "profile"/],
    %w[report] => [2, /needs one file/],
    %w[report whole -m heap] => [2, /metric must be one of samples, cpu, wall/],
    %w[report whole -n many] => [2, /invalid argument: -n many/],
    ["report", "no\nfile\xFF"] => [1, /cannot read no\\nfile.*No such file/],
    %w[report .] => [1, /there is no .pb.gz/],
    %w[report cut] => [1, /cannot read cut: it is truncated/]
  }.each do |arguments, (status, cause)|
    it "refuses #{arguments.inspect} in one line" do
      File.binwrite("whole", File.binread(fixture))
      File.binwrite("cut", File.binread(fixture, 200))
      outcome = stackprof_rs(*arguments)
      expect([outcome.err.b, outcome.status.exitstatus]).to match([/\Astackprof-rs: .*#{cause}.*\n\z/, status])
    end
  end
end

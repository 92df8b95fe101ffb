# frozen_string_literal: true

require "pty"

RSpec.describe "stackprof-rs", :any_ruby, :in_folder do
  let(:profile) { Profiler::Profile.read("app.pb.gz") }

  before do
    FileUtils.cp("#{ROOT}/spec/fixtures/version_1.pb.gz", "app.pb.gz")
    File.write("old.folded", "main;parse 60\nmain;render 40\n")
    File.write("new.folded", "main;parse 90\r\nmain;render 20\r\n")
  end

  # The outcome, with the streams that `redirection` names sent to `io`.
  def redirected(redirection, io, arguments, env = {})
    command = [RbConfig.ruby, "#{ROOT}/exe/stackprof-rs", *arguments]
    run_command("sh", "-c", "exec \"$@\" #{redirection}", "sh", *command, env:, 3 => io)
  end

  def on_terminal(*arguments, env: {})
    PTY.open do |screen, terminal|
      redirected(">&3 2>&3", terminal, arguments, { "TERM" => "xterm", "NO_COLOR" => nil, **env })
      terminal.write("(end)")
      screen.gets("(end)")
    end
  end

  it "reports on the labels, threads and method that it is given" do
    kept = profile.filter(labels: { tenant: "acme", state: %w[gc blocked] }, thread: "worker")
    flags = %w[--label tenant=/^ac/ -l state=gc -l state=blocked --thread worker -m wall]
    expect(stackprof_rs("report", "app.pb.gz", *flags).out).to eq(kept.to_s(metric: :wall)).and include("Kernel#sleep")
    expect(stackprof_rs("report", "app.pb.gz", "--markdown", "--method", "compute").out)
      .to eq(profile.to_markdown(method: "Object#compute"))
  end

  it "has colour and progress on a terminal only" do
    expect(on_terminal("report", "app.pb.gz", "app.pb.gz")).to include("Reading file 2 of 2", "\e[1mObject#compute")
    expect(on_terminal("report", "app.pb.gz", env: { "NO_COLOR" => "1" })).not_to include("\e")
    expect(stackprof_rs("report", "app.pb.gz", "app.pb.gz"))
      .to have_attributes(err: "", out: /\A[^\e]*134 samples[^\e]*\z/)
  end

  it "takes a closed pipe for no error, and still judges a difference" do
    commands = [%w[report app.pb.gz], %w[convert app.pb.gz - -f tef], %w[diff old.folded new.folded --fail-over 1]]
    outcomes = commands.map do |command|
      IO.pipe { |reader, writer| reader.close || redirected(">&3", writer, command) }
    end
    expect(outcomes.map { [_1.status.exitstatus, _1.err] }).to match([[0, ""], [0, ""], [1, /\A.*grew.*\n\z/]])
  end

  it "converts and merges" do
    expect(stackprof_rs("convert", "-", "-", "-f", "folded", "-m", "wall", in: "app.pb.gz").out)
      .to eq(profile.to_folded(metric: :wall))
    outcome = stackprof_rs("merge", "old.folded", "new.folded", "app.pb.gz", "-o", "all.pb.gz")
    expect(outcome).to have_attributes(status: be_success, err: %r{Left out.*cpu/nanoseconds, wall})
    expect(Profiler::Profile.read("all.pb.gz").total(:samples)).to eq(100 + 110 + 67)
  end

  it "fails a difference only when the total grew by more than is allowed" do
    outcome = stackprof_rs("diff", "old.folded", "new.folded", "--fail-over", "10", "-o", "change.html")
    expect(outcome).to have_attributes(
      status: be_success, out: /100 before, 110 after, \+10 \(\+10.0%\).*\+30 +\+30.0%  parse\n.*-20.0%  render/m
    )
    expect(File.read("change.html")).to include("<title>old.folded → new.folded</title>")
    expect(stackprof_rs("diff", "old.folded", "new.folded", "--fail-over", "9.9%"))
      .to have_attributes(status: have_attributes(exitstatus: 1), err: /samples grew by 10.0%, which is more than 9.9%/)
  end

  it "writes the viewer, opens it when asked, and replaces only its own pages" do
    File.write("browser", "#!/bin/sh\necho \"$1\" > opening && mv opening opened\n", perm: 0o755)
    env = { "BROWSER" => "./browser" }
    expect(stackprof_rs("view", "app.pb.gz", env:).out).to eq("#{Dir.pwd}/app.html\n")
    expect(File.read("app.html")).to eq(profile.to_html(title: "app.pb.gz"))
    stackprof_rs("view", "--open", "app.pb.gz", env:)
    expect(eventually { File.exist?("opened") && File.read("opened") }).to eq("#{Dir.pwd}/app.html\n")

    File.write("app.html", "mine")
    expect([stackprof_rs("view", "app.pb.gz").err, File.read("app.html")]).to match([/app.html exists.*-o/, "mine"])
  end

  {
    %w[report app.pb.gz -l tenant] => [2, /takes NAME=VALUE/],
    %w[report app.pb.gz -l tenant=other] => [1, /no sample in app.pb.gz matches; tenant is one of acme/],
    %w[report app.pb.gz -t /(/] => [2, /bad pattern/],
    %w[convert app.pb.gz app.svg] => [2, /app.svg gives no format/],
    %w[convert app.pb.gz none/app.html] => [1, /create its folder/],
    %w[merge app.pb.gz] => [2, /needs a place to write/],
    %w[diff app.pb.gz app.pb.gz --fail-over ten] => [2, /invalid argument/],
    %w[diff app.pb.gz old.folded -m cpu] => [2, /metric must be one of samples,/]
  }.each do |arguments, (status, cause)|
    it "refuses #{arguments.join(" ")} in one line" do
      outcome = stackprof_rs(*arguments)
      expect([outcome.err, outcome.status.exitstatus]).to match([/\Astackprof-rs: .*#{cause}.*\n\z/, status])
    end
  end
end

# frozen_string_literal: true

require_relative "recording"

RSpec.describe "stackprof-rs record", :any_ruby, :in_folder, :perf do
  include NativeRecording

  def refusal(status, cause) = [status, /\Astackprof-rs: .*#{cause}.*\n\z/, []]

  def result(outcome) = [outcome.status.exitstatus, outcome.err, Dir.children(".")]

  {
    "" => [2, "needs a target"],
    "-p 99999999" => [1, "no such process: 99999999"],
    "-p 99999999 -- touch ran" => [2, "not both -p PID and a command"],
    "-p self" => [2, "--pid must be a whole number"],
    "no-such-command" => [127, "command not found"],
    "--cgroup missing" => [1, "cannot open the cgroup missing"],
    "-o missing/p.pb.gz touch ran" => [1, "cannot write missing/p.pb.gz"],
    "-g -o missing/out touch ran" => [1, "cannot write in missing/out"],
    "-e flops touch ran" => [2, 'unknown event "flops"'],
    "-G odd touch ran" => [2, "none, even, flex"],
    "-n -1 touch ran" => [2, "--maxframes must be"],
    "--slower-than 1ms touch ran" => [2, "needs --within"]
  }.each do |arguments, (status, cause)|
    it "refuses `#{arguments}` in one line" do
      expect(result(record(*arguments.split))).to match(refusal(status, cause))
    end
  end

  it "finds an unwritable folder before it runs the command" do
    options = unprivileged
    File.chmod(0o555, ".")
    expect(record("-g", "echo", "ran", **options)).to have_attributes(out: "", err: /Permission denied/)
  end

  it "names the setting when perf is denied" do
    command = [RbConfig.ruby, "#{ROOT}/exe/stackprof-rs", "record", "touch", "ran"]
    expect(result(run_ruby("Probe.deny_perf; exec(*#{command})"))).to match(refusal(1, "kernel.perf_event_paranoid"))
  end

  it "refuses another user's process" do
    root!
    alongside("sleep", "60") do |pid|
      expect(result(record("-p", pid.to_s, "-d", "0", **unprivileged))).to match(refusal(1, "the process's own user"))
    end
  end
end

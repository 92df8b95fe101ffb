# frozen_string_literal: true

require_relative "recording"

RSpec.describe "stackprof-rs record --within", :any_ruby, :in_folder, :perf do
  include NativeRecording

  let(:event_loop) { program("event_loop.cpp") }

  before do
    skip "this kernel has no uprobes" unless Dir.exist?("/sys/bus/event_source/devices/uprobe")
  end

  def privileged(outcome)
    obstacle = outcome.err[/--within needs.*/]
    obstacle ? skip(obstacle) : outcome
  end

  def reports(text)
    text.scan(/^(\S+) took ([\d.]+) (m?s)/).map { |name, time, unit| [name, time.to_f / (unit == "s" ? 1 : 1e3)] }
  end

  it "reports each slow outermost call with its own time and samples, and lets exceptions through" do
    outcome = privileged(record("--within", "Timer::Handle*", "--slower-than", "190ms", "--", event_loop))
    took = truth(outcome.out)
    expect([outcome.status, took.keys]).to match([be_success, %w[first caught mixed threaded]])
    calls = took.except("caught").values.map { be_between(_1 - 0.05, _1 + 0.006) }
    expect(reports(outcome.err)).to match(calls.map { ["Timer::HandleEvent", _1] })
    expect(profile.spans.map(&:duration)).to match(calls)
    expect(outcome.err).to match(/blocked in fetch\n/).and match(/running +\S*burn.h:\d+ in burn/)
    expect(outcome.err).to include("Slow calls: 3 of 1006.")

    expect(profile.total(:wall) / 1e9).to be_within(1e-6).of(profile.spans.sum(&:duration))
    expect(seconds_by_job(profile, %w[parse poll_disk])).to agree_with("parse" => 0.4, "poll_disk" => 0)
    expect(seconds_of(profile, :wall, under: "HandleRetry", state: "blocked")).to be_between(0.59, took.values.sum)
    expect(samples_of(profile, under: "parse").map { _1.frames.map(&:name) }).to all(include("dispatch"))
  end

  it "watches a library that a child loads" do
    outcome = privileged(record("--within", "alpha_major", "--", "/bin/sh", "-c", '"$@"; true', "sh",
                                program("lives.c"), "plugins", *[plugin("alpha")] * 4))
    expect(reports(outcome.err)).to include(["alpha_major", be >= 0.149])
  end

  it "times no part of a call that was going on when it attached" do
    root!
    alongside(program("lives.c"), "burn", *["0.05"] * 1200) do |pid, output|
      output.gets
      outcome = privileged(record_attached("-p", pid.to_s, "--within", "parent_job", "--slower-than", "1ms") do |ours|
        eventually { File.read("said").match?(/ took |needs/) }
        Process.kill("INT", ours)
      end)
      expect(reports(outcome.err)).to all(match(["parent_job", be >= 0.0499])).and be_any
      expect(Process.wait(pid, Process::WNOHANG)).to be_nil
    end
  end

  it "fails when nothing matches" do
    outcome = privileged(record("--within", "no_such_*", "--", program("lives.c")))
    expect([outcome.status.exitstatus, outcome.err]).to match([1, /\Astackprof-rs: no function matches no_such_.*\n\z/])
  end

  it "says what it needs without the privilege, and does not run the command" do
    outcome = record("--within", "parent_job", "--", program("lives.c"), "burn", "0", **unprivileged)
    expect([outcome.status.exitstatus, outcome.out, outcome.err]).to match([1, "", /\A.*root or CAP_SYS_ADMIN\n\z/])
  end
end

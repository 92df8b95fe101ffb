# frozen_string_literal: true

require "etc"
require_relative "recording"

RSpec.describe "stackprof-rs record", :any_ruby, :in_folder, :perf do
  include NativeRecording

  let(:lives) { program("lives.c") }

  def expect_truth(output)
    expected = truth(output).except("ready")
    expect(seconds_by_job(profile, expected.keys)).to agree_with(expected)
    expected.keys
  end

  it "follows fork and exec" do
    outcome = recorded("--", lives, "fork", program("shares.c"), "0.3")
    expect(expect_truth(outcome.out)).to include("child_job", "deep_job", "parent_job")
    child = samples_of(profile, under: "child_job").first.labels
    expect(samples_of(profile, under: "deep_job").first.labels).to include(pid: child[:pid], process: "shares")
    expect(summary(outcome.err).map { _1.first(2) })
      .to contain_exactly(["lives", profile.pid.to_s], ["lives", child[:pid]], ["shares", child[:pid]])
  end

  it "lists a command once, though a sample comes before its exec is reported" do
    outcome = recorded("-e", "cpu-clock:period=10000", "--", "sleep", "0.3")
    expect(summary(outcome.err).map(&:first)).to eq(["sleep"])
  end

  it "follows libraries that take each other's place" do
    outcome = recorded("--", lives, "plugins", plugin("alpha"), plugin("omega"))
    expect(expect_truth(outcome.out)).to eq(%w[alpha_major alpha_minor omega_major omega_minor])
  end

  it "tells apart two processes with one id" do
    outcome = record("--", lives, "reuse", program("shares.c"), "0.1")
    skip "choosing a process's id needs privilege" if outcome.status.exitstatus == 77

    expect(expect_truth(outcome.out)).to include("child_job", "deep_job")
    expect(samples_of(profile, under: "child_job").map { _1.labels.values_at(:process, :pid) }.uniq)
      .to match([["lives", samples_of(profile, under: "deep_job").first.labels[:pid]]])
  end

  it "loses only the names of a library that is replaced before it is read" do
    FileUtils.cp([plugin("alpha"), plugin("omega")], ".")
    script = 'kill -STOP $PPID; "$0" plugins ./alpha ./omega; echo junk > alpha; kill -CONT $PPID'
    outcome = recorded("-F", "100", "--", "/bin/sh", "-c", script, lives)
    expect(seconds_by_job(profile, %w[alpha_major [alpha] omega_major]))
      .to match("alpha_major" => 0, "[alpha]" => about(0.2, 0.05), "omega_major" => about(0.15, 0.05))
    expect(outcome.err).to match(%r{/alpha have no names})
  end

  it "counts what a full ring loses" do
    skip "before Linux 6.0, a loss at the very end is not reported" if Etc.uname[:release].to_i < 6
    script = 'kill -STOP $PPID; "$0" burn 0.3; kill -CONT $PPID'
    outcome = recorded("-F", "5000", "--", "/bin/sh", "-c", script, lives)
    lost = profile.stats[:lost].fetch(:ring_full)
    expect((lost + profile.total(:samples)) / 5000.0).to about(0.3, 0.06)
    expect(profile.total(:cpu)).to be >= 3e8
    expect(outcome.err).to match(/^Total +\d+ +#{lost} /).and match(/ \? .* lives /)
  end

  it "attaches to every thread of a process, and stays for its children" do
    alongside(lives, "serve", "go", **unprivileged) do |pid, output|
      output.gets
      outcome = record_attached("-p", pid.to_s, **unprivileged) { File.write("go", "") }
      expect(outcome.status).to be_success
      expect(expect_truth(output.read)).to contain_exactly("old_thread_job", "new_thread_job", "child_job")
    end
  end

  it "stops at Ctrl-C or after --duration, writes, and leaves the process running" do
    alongside(lives, "burn", *["0.05"] * 1200) do |pid, output|
      interrupted = record_attached("-p", pid.to_s) do |recorder|
        output.read_nonblock(1 << 16, exception: false)
        3.times { output.gets }
        Process.kill("INT", recorder)
      end
      expect([interrupted.status, seconds_of(profile, :cpu, under: "parent_job")]).to match([be_success, be > 0.07])
      recorded("-p", pid.to_s, "-d", "100ms")
      expect([profile.duration, Process.wait(pid, Process::WNOHANG)]).to match([be_between(0.1, 30), nil])
    end
  end

  it "passes Ctrl-C to a command, writes, and exits with its status" do
    outcome = record("--", lives, "burn", "0.1", "60", out: "said") do |recorder|
      eventually { File.size?("said") }
      Process.kill("INT", recorder)
    end
    expect([outcome.status.exitstatus, seconds_of(profile, :cpu, under: "parent_job")]).to match([130, be > 0.08])
  end

  it "leaves a command its arguments, output, descriptors and status" do
    script = 'echo "$0"; ls /proc/$$/fd; ulimit -n; exit 3'
    ours, alone = [[RbConfig.ruby, "#{ROOT}/exe/stackprof-rs", "record"], []].map do |before|
      run_command(*before, "/bin/sh", "-c", script, "-v $x", rlimit_nofile: [500, 1000])
    end
    expect([ours.out, ours.status.exitstatus]).to eq([alone.out, 3])
  end

  context "with a cgroup" do
    let(:cgroup) do
      mount = File.read("/proc/mounts")[/^\S+ (\S+) cgroup2 rw/, 1] or skip "no cgroup2 is mounted for writing"
      File.join(mount, "stackprof_rs_spec_#{Process.pid}")
    end

    before do
      root!
      Dir.mkdir(cgroup)
    end

    after do
      eventually { File.read("#{cgroup}/cgroup.procs").empty? && Dir.rmdir(cgroup) } if Dir.exist?(cgroup)
    end

    it "samples its old and new processes, and no others" do
      alongside(program("shares.c"), "60") do
        alongside(lives, "serve", "go") do |pid, output|
          output.gets
          File.write("#{cgroup}/cgroup.procs", pid)
          said = nil
          record_attached("--cgroup", cgroup) do |recorder|
            File.write("go", "")
            said = output.read
            Process.kill("TERM", recorder)
          end
          expect(expect_truth(said).size).to eq(3)
          expect(profile.labels[:process] - ["(unknown)"]).to eq(["lives"])
        end
      end
    end

    it "names the setting that a user without privilege needs" do
      skip "every user may sample a cgroup here" if paranoia < 1
      outcome = record("--cgroup", cgroup, "-d", "0", **unprivileged)
      expect([outcome.status.exitstatus, outcome.err]).to match([1, /\A.*perf_event_paranoid at 0 or less.*\n\z/])
    end
  end
end

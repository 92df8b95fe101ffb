# frozen_string_literal: true

require "json"
require_relative "recording"

RSpec.describe "stackprof-rs record", :any_ruby, :in_folder, :perf do
  include NativeRecording

  let(:entry_points) { /\A(_start|_*clone3?|thread_start|_dl_start_user|(libc|ld-linux).*\+0x\h+)\z/ }

  %w[shares.c shares.cpp shares.rs].each do |source|
    it "gives #{source} its true shares, and whole stacks without frame pointers", exhaustive: source != "shares.c" do
      expected = shares(truth(recorded("--", program(source), "1").out))
      points = 2 + (100 * stolen_seconds)
      expect(shares(seconds_by_job(profile, expected.keys)))
        .to match(expected.transform_values { be_within(points).of(_1) })
      roots = profile.each_sample.select { _1.values[:samples] == 1 }.map { _1.frames.last.name }
      expect(roots.size).to be > 700
      expect(roots.grep(entry_points).size).to be >= 0.99 * roots.size
    end
  end

  it "writes what go tool pprof reads, with lines and inlined frames, and sums it up" do
    outcome = recorded("-F", "2000", "--", program("shares.c"), "0.3")
    seconds = go_top("cpu", "profile.pb.gz").transform_values { _1.last / 1e9 }
    expect(seconds.slice(*truth(outcome.out).keys)).to agree_with(truth(outcome.out))
    deep = samples_of(profile, under: "deep_job", leaf: "burn").first.frames
    expect(deep.map(&:name).first(104)).to eq(["burn", "deep_job", *["descend"] * 101, "main"])
    expect(deep[1]).to have_attributes(file: end_with("shares.c"), line: 6)
    expect(summary(outcome.err)).to match([["shares", profile.pid.to_s, profile.total(:samples).to_s, "0", /\A\d\z/,
                                            /\A1[01]\d\z/]])
    expect(outcome.err).to include("DWARF CFI").and match(/^Total +#{profile.total(:samples)} /)
    expect(profile.stats[:frequency]).to be_between(1700 * 0.3 / (0.3 + stolen_seconds), 2300)
  end

  it "writes the format that the file's name says", :exhaustive do
    files = %w[p.html p.folded p.txt p.json p.firefox.json p.dump].to_h do |name|
      recorded("-o", name, "--", program("lives.c"), "burn", "0.02")
      [name, File.binread(name)]
    end
    expect(files.except("p.html").values).to all(include("parent_job"))
    expect(files["p.html"]).to start_with("<!DOCTYPE").and include("<title>lives")
    expect(files["p.folded"]).to match(/;main;parent_job;burn \d+$/)
    expect(JSON.parse(files["p.json"])).to include(include("name" => "parent_job"))
  end

  it "cuts stacks at --maxframes or --stack-size, and marks them" do
    recorded("-n", "3", "--", program("shares.c"), "0.05")
    expect(samples_of(profile, under: "deep_job", leaf: "burn").first.frames.map(&:name))
      .to eq(%w[burn deep_job descend descend (truncated)])
    outcome = recorded("--stack-size", "1KiB", "--", program("shares.c"), "0.05")
    expect(samples_of(profile, under: "deep_job").map { _1.frames.last.name }.uniq).to eq(["(truncated)"])
    expect(outcome.err).to include("larger than --stack-size")
  end

  it "tells more with each -v" do
    told = (1..3).map { recorded("-#{"v" * _1}", "--", program("lives.c"), "burn", "0.02").err }
    kinds = [/module \S+lives, id \h+$/, /sample of \d+/, /#0 0x\h+ in \S+lives$/]
    expect(told.map { |text| kinds.count { _1.match?(text) } }).to eq([1, 2, 3])
  end

  it "samples another event at its own period" do
    ["page-faults:period=10", "faults:freq=4000"].zip([20, 2500]) do |event, error|
      recorded("-e", event, "--stack-size", "1k", "--", program("lives.c"), "touch", "10000")
      metric = profile.default_metric
      expect(samples_of(profile, under: "touch_pages").sum { _1.values[metric] }).to be_within(error).of(10_000)
      expect(profile.metrics).to eq([:samples, event[/[^:]+/].tr("-", "_").to_sym])
    end
  end

  it "lists events, and takes libpfm4's names" do
    listed = recorded("--event-list")
    expect(listed.out.lines(chomp: true)).to include("cpu-clock", "cycles", "page-faults")
    skip "libpfm4 is not installed" if listed.err.include?("install libpfm4")

    expect(listed.out).to include("perf::PERF_COUNT_SW_CPU_CLOCK\n")
    outcome = recorded("-e", "perf::CPU-CLOCK:freq=500", "--", program("lives.c"), "burn", "0.2")
    expect(seconds_by_job(profile, ["parent_job"])).to agree_with(truth(outcome.out))
    expect(profile.total(:samples) / 500.0).to about(0.2, 0.04)
    expect(profile.metadata[:event]).to start_with("perf::PERF_COUNT_SW_CPU_CLOCK:").and include("freq=500")
  end

  it "gives a 32-bit process its leaf, and says so" do
    skip "the program is for x86" unless RUBY_PLATFORM.start_with?("x86_64")
    spin = program("spin32.c", "-m32", "-nostdlib", "-static", "-fno-pic")
    skip "this kernel does not run 32-bit programs" unless system(spin, err: File::NULL)

    expect(recorded("--", spin).err).to include("leaf only: 32-bit")
    expect(profile.top.first.name).to eq("spin")
    expect(samples_of(profile, leaf: "spin").first.frames.map(&:name)).to eq(%w[spin (truncated)])
  end

  it "puts the kernel's time under the function that asked for it" do
    root!
    recorded("--", program("lives.c"), "zeros")
    expect(seconds_of(profile, :cpu, under: "read_zeros", leaf: "(kernel)")).to about(0.3, 0.06)
  end

  it "works without privilege, and shows the kernel's time as unsampled" do
    skip "every user may sample the kernel here" if paranoia < 2
    outcome = recorded("--", "/bin/sh", "-c", '"$0" burn 0.2; "$0" zeros', program("lives.c"), **unprivileged)
    expect(seconds_by_job(profile, %w[parent_job (unsampled)])).to match(
      "parent_job" => about(0.2, 0.04), "(unsampled)" => be >= 0.25
    )
    expect(outcome.err).to include("Only user mode was sampled", "perf_event_paranoid")
  end
end

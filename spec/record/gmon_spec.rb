# frozen_string_literal: true

require "json"
require_relative "recording"

RSpec.describe "stackprof-rs record --gmon", :any_ruby, :in_folder, :perf do
  include NativeRecording

  before { skip "gprof is not installed" unless system("gprof", "--version", out: File::NULL) }

  def stem(binary) = "out/gmon.#{run_command("readelf", "-n", binary).out[/Build ID: (\h+)/, 1]}"

  def gprof(stem, *flags, binary: "#{stem}.exe")
    outcome = run_command("gprof", "--brief", *flags, binary, "#{stem}.out")
    outcome.status.success? ? outcome.out : raise(outcome.err)
  end

  def own_amounts(...) = gprof(...).scan(/^ *[\d.]+ +[\d.]+ +([\d.]+) .* (\w+)$/).to_h { |own, name| [name, own.to_f] }

  def expect_true_split(output, stem, **options)
    expected = truth(output)
    found = own_amounts(stem, "--flat-profile", **options).slice(*expected.keys)
    expect(found).to agree_with(expected)
  end

  { %w[-g] => %w[-pie -fPIE], %w[-G none] => %w[-no-pie], %w[--hist-split flex] => [] }.each do |flags, linking|
    it "shows gprof the true split and callers, with #{flags.join(" ")} #{linking.first}" do
      binary = program("shares.c", *linking)
      expect_true_split(recorded(*flags, "-o", "out", "--", binary, "0.4").out, stem(binary))
      expect(gprof(stem(binary), "--graph")).to match(%r{ (\d+)/\1 +descend .*\n\[\d+\] .* deep_job })
    end
  end

  %w[even none].each do |split|
    it "has a file for a shared object, split #{split}", :exhaustive do
      outcome = recorded("-G", split, "-o", "out", "--", program("lives.c"), "plugins", plugin("alpha"))
      expect_true_split(outcome.out, stem(plugin("alpha")))
    end
  end

  it "describes each binary, and finds a stripped one's debug file" do
    [["--only-keep-debug", program("shares.c"), "app.debug"],
     ["--strip-all", "--add-gnu-debuglink=app.debug", program("shares.c"), "app"]].each { run_command("objcopy", *_1) }
    outcome = recorded("-g", "-o", "out", "-e", "task-clock", "--", "./app", "0.3")
    about = JSON.parse(File.read("#{stem("app")}.json"))
    expect(about).to eq(
      "buildid" => stem("app")[/\h+\z/], "mainfile" => File.realpath("app"), "debugfile" => File.realpath("app.debug"),
      "libpfm-event" => "task-clock", "libpfm-event-decoded" => "task-clock:freq=1000", "branch-record" => false
    )
    expect(File.readlink("#{stem("app")}.exe")).to eq(about["mainfile"])
    expect_true_split(outcome.out, stem("app"), binary: about["debugfile"])
  end

  it "loses nothing of a bucket past 65,535" do
    binary = program("lives.c")
    recorded("-g", "-o", "out", "-e", "page-faults:period=1", "--stack-size", "1k", "--", binary, "touch", "70000")
    expect(own_amounts(stem(binary), "--flat-profile")["touch_pages"]).to be_within(5).of(70_000)
  end

  it "replaces files only with --force, and says so before it runs the command" do
    command = ["-g", "-o", "out", "--", program("lives.c"), "burn", "0.02"]
    recorded(*command)
    file = "#{stem(program("lives.c"))}.out"
    File.write(file, "old")
    expect(record(*command)).to have_attributes(out: "", err: /\A.* exists; use --force.*\n\z/,
                                                status: have_attributes(exitstatus: 1))
    expect { recorded("-f", *command) }.to change { File.binread(file) }.from("old").to(start_with("gmon"))
  end
end

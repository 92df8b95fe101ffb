# frozen_string_literal: true

require "json"
require_relative "../support/tracing"

RSpec.describe "stackprof-rs", :linux, :any_ruby, :in_folder do
  describe "stat" do
    it "counts a command and its children, keeps off standard output, and exits with its status" do
      work = "nil while Process.clock_gettime(2) < 0.1; print :out"
      outcome = stackprof_rs("stat", "-e", "major-faults", "--", "sh", "-c", '"$0" --disable-gems -e "$1"; exit 3',
                             RbConfig.ruby, work)
      counts = outcome.err.scan(/^ *([\d,]+)  (\w+)/).to_h { |count, name| [name, count.delete(",").to_i] }
      expect([outcome.out, outcome.status.exitstatus]).to eq(["out", 3])
      expect(counts).to include("cpu_time_ns" => be >= 1e8, "page_faults" => be > 100, "major_faults" => be >= 0)
      expect(counts["time_enabled_ns"]).to be > 5e7 if Profiler.capabilities[:high_frequency]
      expect(outcome.err).to include("instruction_count")
    end
  end

  describe "trace", :ptrace do
    let(:command) { ["--", "/bin/sh", "-c", "test -e probe; echo out; exit 3"] }

    it "lists calls or sums them up on standard error, and exits with the command's status" do
      listed, summed = [%w[-e %file], %w[--summary]].map { |flags| stackprof_rs("trace", *flags, *command) }
      expect([listed, summed]).to all(have_attributes(out: "out\n", status: have_attributes(exitstatus: 3)))
      expect(listed.err).to match(/\A\d+ [\d.]+ execve\("/).and match(/"probe".* ENOENT/)
      expect(summed.err).to match(/^ +1 +0 +[\d.]+  write$/)
    end

    it "writes the format that the file's name says" do
      %w[t.json t.pb.gz].each { |name| stackprof_rs("trace", "-o", name, *command) }
      expect(JSON.parse(File.read("t.json"))).to include(include("name" => "write", "ph" => "X"))
      expect(Profiler::Profile.read("t.pb.gz").top(limit: nil).map(&:name)).to include("execve", "write")
    end

    it "has run --syscalls for Ruby lines" do
      stackprof_rs("run", "--syscalls", "-o", "p.pb.gz", "--", RbConfig.ruby, "-e", "File.exist?('probe')")
      expect(Profiler::Profile.read("p.pb.gz").spans.map(&:attributes)).to include(include(args: /probe/, line: "-e:1"))
    end
  end

  { %w[stat] => 2, %w[stat -e flops true] => 2, %w[trace] => 2, %w[trace -e opn true] => 2,
    %w[trace -o missing/t.json -- touch ran] => 1, %w[trace no-such-command] => 127 }.each do |arguments, status|
    it "refuses `#{arguments.join(" ")}` in one line", :ptrace do
      outcome = stackprof_rs(*arguments)
      expect([outcome.status.exitstatus, outcome.err,
              Dir.children(".")]).to match([status, /\Astackprof-rs: .*\n\z/, []])
    end
  end
end

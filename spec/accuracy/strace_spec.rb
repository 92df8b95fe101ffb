# frozen_string_literal: true

require_relative "../support/tracing"

RSpec.describe "The tracer beside strace", :in_folder, :ptrace do
  before { skip "strace is not installed" unless system("strace", "-V", out: File::NULL) }

  def program = "#{ROOT}/spec/support/syscall_program.rb"

  # What changes from run to run, and strace's remarks after a result.
  def steady(line)
    line.sub(/ <[\d.]+>\z/, "").sub(/\) += /, ") = ").gsub(/0x\h{9,}/, "ADDRESS").gsub(/htons\(\d+\)/, "PORT")
        .gsub(/(\\x\h\h){8}/, "RANDOM").gsub(%r{ /\* \d{4}-.*? \*/}, "").gsub(%r{si_[us]time=\d+( /\*.*?\*/)?}, "TIME")
        .sub(/ = (\d+|0x\h+) \(.*\)\z/) { " = #{Integer(Regexp.last_match(1))}" }.sub(/(= \? \w+) \(.*/, '\1')
  end

  # One list for each process, in the order in which they began, with ids replaced by that order.
  def by_process(lines)
    ids = lines.map { |line| line[/\d+/] }.uniq
    lines.group_by { |line| line[/\d+/] }.values.map do |own|
      own.map { |line| steady(line.sub(/\A\d+ +[\d.]+ /, "")).gsub(/\b(#{ids.join("|")})\b/) { "ID#{ids.index(_1)}" } }
    end
  end

  def from_strace(*command)
    logs = Dir.mktmpdir("strace", Scratch.folder)
    outcome = run_command("strace", "-ff", "-T", "-ttt", "-q", "-o", "#{logs}/thread", *command)
    lines = Dir["#{logs}/thread.*"].flat_map do |file|
      File.readlines(file, chomp: true).map { |line| "#{file[/\d+\z/]} #{line}" }
    end
    raise outcome.err if lines.empty?

    lines.grep_v(/ \+\+\+ /).each_with_index.sort_by { |line, index| [line.split[1], index] }.map(&:first)
  end

  # Both runs load the same code, so that descriptors are numbered alike. The heap grows when it will.
  def both(part)
    ruby = [RbConfig.ruby, "--disable-gems", "-I#{ROOT}/lib", "-rstackprof_rs", "-r#{program}", "-e"]
    ours = run_command(*ruby, "puts Profiler.tracer { SyscallProgram.run(:#{part}) }").out.lines(chomp: true)
    [ours, from_strace(*ruby, "SyscallProgram.run(:#{part})")].map do |lines|
      first, last = %w[begin end].map { |mark| lines.index { |line| line.include?(mark.dump) } }
      by_process(lines[first..last].grep_v(/ (brk|mmap|munmap|mprotect|madvise|prctl)\(/))
    end
  end

  %i[files folders pipes sockets local_sockets].each do |part|
    it "gives the same calls, arguments and results for #{part}" do
      ours, theirs = both(part).map(&:flatten)
      expect(ours.size).to be > 8
      expect(ours.join("\n")).to eq(theirs.join("\n"))
    end
  end

  it "gives the same for a child, and for how it ends" do
    (parent, child), (their_parent, their_child) = both(:processes)
    expect(child.join("\n")).to include('"/bin/sh", "-c"', "--- SIGTERM").and eq(their_child.join("\n"))
    # How often Ruby wakes while it waits is a matter of timing.
    settled = /\A(kill|prlimit64|rt_sigaction|pipe2|clone|vfork|wait4.*WIF)/
    expect(parent.grep(settled)).to eq(their_parent.grep(settled)).and include(/WTERMSIG\(s\) == SIGTERM/)
  end

  it "gives the same for a whole command" do
    File.write("data", "text")
    # Its munmaps trim libraries to an alignment, by amounts that are random. The tracer does not decode uname.
    command = %w[/bin/cat data missing]
    stackprof_rs("trace", "-o", "ours.log", "--", *command)
    ours, theirs = [File.readlines("ours.log", chomp: true), from_strace(*command)].map do |lines|
      by_process(lines).flatten.grep_v(/\A(munmap|uname)/).join("\n")
    end
    expect(ours).to start_with("execve(").and include("mmap(", "exit_group(1) = ?").and eq(theirs)
  end
end

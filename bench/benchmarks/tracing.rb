# frozen_string_literal: true

require "tmpdir"

# A system call with a path to decode, from a stack as deep as a small app's.
module SyscallWork
  CALLS = 10_000

  def self.run(calls = CALLS) = Bench.at_depth(30) { calls.times { File.exist?("/nonexistent/config/database.yml") } }

  def self.microseconds_each(&) = Bench.seconds(&) * 1e6 / CALLS

  # Only the work is timed, not strace's start.
  def self.under_strace
    Dir.mktmpdir do |folder|
      script = "require #{File.expand_path("../harness", __dir__).dump}; require #{__FILE__.dump}
                print SyscallWork.microseconds_each { SyscallWork.run }"
      Float(IO.popen(["strace", "-f", "-T", "-ttt", "-o", "#{folder}/log", RbConfig.ruby, "-e", script], &:read))
    end
  rescue Errno::ENOENT
    nil
  end
end

Bench.define("collector") do
  costs = interleaved(7, [:stackprof_rs]) do
    1e6 * median(Array.new(5000) { seconds { StackprofRs.collector { nil } } })
  end
  target("us", report("An empty collector block", "us", costs)[:stackprof_rs], 15)
end

Bench.define("tracer_start") do
  [0, 500].each do |megabytes|
    costs = interleaved(3, [:stackprof_rs]) do
      heap = Array.new(megabytes * 1000) { "x" * 1000 }
      1e3 * median(Array.new(200) { seconds { StackprofRs.tracer { heap } } })
    end
    target("ms", report("An empty tracer block, with #{megabytes} MB of heap", "ms", costs)[:stackprof_rs], 2)
  end
end

Bench.define("traced_syscall") do
  rounds = Array.new(7) do
    ours = isolated(:stackprof_rs) { SyscallWork.microseconds_each { StackprofRs.tracer { SyscallWork.run } } }
    { none: SyscallWork.microseconds_each { SyscallWork.run }, stackprof_rs: ours, strace: SyscallWork.under_strace }
  end
  costs = rounds.first.compact.keys.to_h { |name| [name, rounds.map { |round| round[name] }] }
  target_beside(:strace, report("A traced system call; ours has its backtrace", "us", costs), 0.6)
end

Bench.define("trace_memory") do
  megabytes = isolated(:stackprof_rs) do
    before = memory_kib("VmRSS")
    calls = StackprofRs.tracer { SyscallWork.run(1_000_000) }.syscalls
    raise "the trace is not whole" if calls.count { |call| call.errno == "ENOENT" } < 1_000_000

    (memory_kib("VmHWM") - before) * 1024 / 1e6
  end
  report("Peak memory added by a million events, with an Array of them", "MB", { stackprof_rs: [megabytes] })
  target("MB", megabytes, 300)
end

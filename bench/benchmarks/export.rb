# frozen_string_literal: true

require "socket"

Bench.define("export_outage") do
  to = TCPServer.open("127.0.0.1", 0) { |closed| "http://127.0.0.1:#{closed.addr[1]}" }
  before, after = isolated(:stackprof_rs) do
    StackprofRs.logger = Class.new { def error(_) = nil }.new
    exporter = StackprofRs.continuous(to:, frequency: 997)
    Array.new(2) do
      1000.times do |window|
        at_depth(window % 50) { 50_000.times { _1 * 2 } }
        exporter.flush(timeout: 0.002)
        # An app collects many times a window. Without this, the figure is how much garbage happens to be waiting.
        GC.start(full_mark: false) if (window % 10).zero?
      end
      sleep 0.1
      GC.start
      [memory_kib("VmRSS") / 1024.0, Dir.children("/proc/self/fd").size]
    end
  end
  report("Export: growth over the second 1,000 windows with the server down", "MiB",
         { stackprof_rs: [after.first - before.first] })
  target("MiB", after.first - before.first, 1)
  target("descriptors", after.last - before.last, 0)
end

Bench.define("stackprof_shim") do
  next puts("", "The StackProf drop-in: this Ruby cannot enable YJIT") unless defined?(RubyVM::YJIT.enable)

  Loops.slowdown("A long YJIT loop under StackProf.run, 1,000 Hz", 1.03) do |profiler|
    require "stackprof_rs/stackprof" if defined?(StackprofRs)
    profiler = Bench::PROFILERS[:stackprof] if defined?(StackProf)
    RubyVM::YJIT.enable
    200.times { Loops.arithmetic(100) }
    profiler.during(1000) { Loops.best(5) { Loops.arithmetic(30_000_000) } }.first
  end
end

# frozen_string_literal: true

# Loops that other profilers slow down far more than their samples cost.
module Loops
  def self.arithmetic(count)
    sum = index = 0
    while index < count
      sum = (sum + index) & 0xffff
      index += 1
    end
    sum
  end

  def self.writes(file, count) = count.times { file.write("x") }

  # The best of several runs, since noise only ever adds time.
  def self.best(runs, &work) = Array.new(runs) { Bench.seconds(&work) }.min

  def self.slowdown(title, limit, &)
    times = Bench.interleaved(9, [:none, *Bench.installed_and_floor], &)
    unprofiled = times.delete(:none)
    ratios = times.transform_values { |own| own.zip(unprofiled).map { |time, base| time / base } }
    Bench.target("times unprofiled", Bench.report(title, "times unprofiled", ratios)[:stackprof_rs], limit)
  end
end

Bench.define("yjit_loop") do
  next puts("", "A long YJIT loop: this Ruby cannot enable YJIT") unless defined?(RubyVM::YJIT.enable)

  Loops.slowdown("A long YJIT loop at 997 Hz", 1.03) do |profiler|
    RubyVM::YJIT.enable
    200.times { Loops.arithmetic(100) }
    profiler.during(997) { Loops.best(5) { Loops.arithmetic(30_000_000) } }.first
  end
end

Bench.define("write_loop") do
  Loops.slowdown("`write` to /dev/null in a loop at depth 200, 997 Hz", 1.1) do |profiler|
    File.open(File::NULL, "w") do |file|
      file.sync = true
      at_depth(200) { profiler.during(997) { Loops.best(7) { Loops.writes(file, 50_000) } }.first }
    end
  end
end

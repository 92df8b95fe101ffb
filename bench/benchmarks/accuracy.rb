# frozen_string_literal: true

require_relative "../workloads"

Bench.define("accuracy") do
  cases = Workload::NAMES.map { |name| [name, false] }
  cases << [:split, true] if defined?(RubyVM::YJIT.enable)
  tick_hz = (1 / Process.clock_getres(Process::CLOCK_MONOTONIC_COARSE)).round

  { 997 => 2, tick_hz => 4 }.each do |frequency, limit|
    puts "", "Errors against the OS clocks, over 3,000 samples at #{frequency} Hz"
    puts "  workload           CPU share  wall share   GC share  CPU total  wall total"
    errors = cases.map do |name, yjit|
      row = isolated(:stackprof_rs) do
        RubyVM::YJIT.enable if yjit
        result = Workload.measure(name, cpu_seconds: 3000.0 / frequency, frequency:)
        [*result.share_error.values, result.gc_error, *result.total_error.values]
      end
      puts format("  %-18s %6.2f pt   %6.2f pt  %6.2f pt   %6.2f %%    %6.2f %%", "#{name}#{", YJIT" if yjit}", *row)
      row
    end
    shares, totals = [0..2, 3..4].map { |columns| errors.flat_map { |row| row[columns] } }
    report("Error of a share, in 3,000 samples at #{frequency} Hz", "points", { stackprof_rs: shares })
    target("points at worst", shares.max, limit)
    report("Error of a total at #{frequency} Hz", "%", { stackprof_rs: totals })
    target("% at worst", totals.max, 3)
  end
end

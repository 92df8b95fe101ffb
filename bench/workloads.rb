# frozen_string_literal: true

require_relative "workload_programs"

# Runs a program and times its parts with the OS clocks, so that a profile can be checked against them.
# The benchmark reports the errors, and the specs bound them.
class Workload
  include WorkloadPrograms

  NAMES = %i[split half_asleep long_sort zlib_beside_ruby garbage fibers syscalls].freeze
  CLOCKS = { cpu: Process::CLOCK_THREAD_CPUTIME_ID, wall: Process::CLOCK_MONOTONIC }.freeze

  # The worst error in a part's share, in points, and the error in the total, in percent, of each metric.
  Result = Struct.new(:profile, :share_error, :total_error, :gc_error)

  # Runs until the parts have used `cpu_seconds` between them.
  def self.measure(name, cpu_seconds:, **options) = new(cpu_seconds).measure(name, options)

  def initialize(cpu_seconds)
    @budget_ns = cpu_seconds * 1e9
    @random = Random.new(1)
    @numbers = Array.new(400_000) { @random.rand }
    @bytes = @random.bytes(200_000)
    @parts = %i[part_a part_b part_c].to_h { |part| [part, { cpu: 0, wall: 0 }] }
    @threads = { cpu: 0, wall: 0 }
    @rounds_per_ms = rounds_per_ms
  end

  def measure(name, options)
    gc_ns = nil
    profile = StackprofRs.profile(**options) do
      gc_before = GC.total_time
      timed(@threads) { send(name) }
      gc_ns = GC.total_time - gc_before
    end
    shares = CLOCKS.keys.to_h { |metric| [metric, share_error(profile, metric)] }
    totals = CLOCKS.keys.to_h { |metric| [metric, 100 * (profile.total(metric).fdiv(@threads[metric]) - 1).abs] }
    Result.new(profile, shares, totals, gc_error(profile, gc_ns))
  end

  private

  def gc_error(profile, gc_ns) = 100.0 * (totals_of(profile, :cpu)["(garbage collection)"] - gc_ns).abs / @threads[:cpu]

  def totals_of(profile, metric)
    profile.top(metric:, limit: nil).each_with_object(Hash.new(0)) { |row, sums| sums[row.name] += row.total_value }
  end

  def share_error(profile, metric)
    seen = totals_of(profile, metric)
    @parts.map do |part, truth|
      100 * (seen["Workload##{part}"].fdiv(profile.total(metric)) - truth[metric].fdiv(@threads[metric])).abs
    end.max
  end

  def timed(sums)
    before = CLOCKS.transform_values { |clock| Process.clock_gettime(clock, :nanosecond) }
    yield
    CLOCKS.each { |metric, clock| sums[metric] += Process.clock_gettime(clock, :nanosecond) - before[metric] }
  end

  # A new thread waits for its first turn with the GVL, a tenth of a second or more, and that is part of its wall time.
  # Ruby 3.1 tells of a thread only once it has begun, so a profile counts it from then.
  def timed_thread(&block)
    made_at = Process.clock_gettime(CLOCKS[:wall], :nanosecond)
    Thread.new do
      @threads[:wall] += Process.clock_gettime(CLOCKS[:wall], :nanosecond) - made_at if RUBY_VERSION >= "3.2"
      timed(@threads, &block)
    end
  end

  def part_a(&) = timed(@parts[:part_a], &)
  def part_b(&) = timed(@parts[:part_b], &)
  def part_c(&) = timed(@parts[:part_c], &)

  def repeat
    yield while @parts.sum { |_, sums| sums[:cpu] } < @budget_ns
  end

  # About `units` milliseconds of Ruby.
  def spin(units)
    rounds = (units * @rounds_per_ms * @random.rand(0.75..1.25)).to_i
    rounds.times { count_to(500) }
  end

  # YJIT is over ten times as fast. A fixed count would make a whole cycle last one timer period, and fall in step.
  def rounds_per_ms
    used = { cpu: 0, wall: 0 }
    timed(used) { 5000.times { count_to(500) } }
    5000 * 1e6 / used[:cpu]
  end

  def count_to(limit)
    count = 0
    count += 1 while count < limit
  end
end

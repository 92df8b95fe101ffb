# frozen_string_literal: true

# The margins are ones that a noisy machine meets. `rake bench ONLY=accuracy` reports the errors themselves.
RSpec.describe "Shares and totals against the OS clocks" do
  def errors_of(name, before: "", flags: [], **options)
    answer_of(<<~RUBY, flags:)
      require #{File.join(ROOT, "bench/workloads").dump}
      #{before}
      result = Workload.measure(:#{name}, **#{options})
      answer({ shares: [*result.share_error.values, result.gc_error], totals: result.total_error.values })
    RUBY
  end

  # Time that a hypervisor takes is in no CPU sample, so it can move a share of wall time by as much.
  def expect_true_shares(name, points:, cpu_seconds: 3, **options)
    errors = errors_of(name, cpu_seconds:, **options)
    expect(errors).to match(shares: all(be < points + (100 * stolen_seconds / cpu_seconds)), totals: all(be < 3))
  end

  %i[split half_asleep long_sort zlib_beside_ruby garbage fibers syscalls].each do |name|
    it "hold for #{name}", :perf, :portable, exhaustive: name != :split do
      expect_true_shares(name, points: PORTABLE ? 3 : 2)
    end
  end

  it("hold with YJIT on", :exhaustive, :perf, :yjit) { expect_true_shares(:split, points: 2, flags: ["--yjit"]) }

  # The rates of a slow request, of export, and of fast requests. Fewer samples have a wider margin.
  { 250 => [4, 2], 99 => [6, 2.5], 19 => [12, 8] }.each do |frequency, (cpu_seconds, points)|
    it "hold at #{frequency} Hz", :exhaustive, :any_ruby do
      expect_true_shares(:long_split, points:, cpu_seconds:, frequency:)
    end
  end

  it "hold when the timer is slower than asked", :exhaustive do
    expect_true_shares(:long_split, points: 2, cpu_seconds: 4, before: "Probe.deny_perf")
  end

  # A busy machine takes about 3 points from the part that is shorter than a tick.
  it "stay within the manual's limit for short bursts at 250 Hz", :exhaustive, :any_ruby do
    expect_true_shares(:split, points: 6, cpu_seconds: 8, frequency: 250)
  end

  it("hold roughly without signals") { expect_true_shares(:half_asleep, points: 12, cpu_seconds: 1, signals: false) }
end

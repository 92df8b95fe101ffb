# frozen_string_literal: true

# The margins are ones that a noisy machine meets. `rake bench ONLY=accuracy` reports the errors themselves.
RSpec.describe "Shares and totals against the OS clocks" do
  def errors_of(name, before: "", flags: [], **options)
    answer_of(<<~RUBY, flags:).tap { skip_if_time_was_stolen }
      require #{File.join(ROOT, "bench/workloads").dump}
      #{before}
      result = Workload.measure(:#{name}, **#{options})
      answer({ shares: [*result.share_error.values, result.gc_error], totals: result.total_error.values })
    RUBY
  end

  %i[split half_asleep long_sort zlib_beside_ruby garbage fibers syscalls].each do |name|
    it "hold for #{name}", :perf do
      expect(errors_of(name, cpu_seconds: 2)).to match(shares: all(be < 6), totals: all(be < 3))
    end
  end

  it "hold with YJIT on", :perf, :yjit do
    expect(errors_of(:split, cpu_seconds: 2, flags: ["--yjit"])).to match(shares: all(be < 6), totals: all(be < 3))
  end

  it "hold when the timer is slower than asked" do
    errors = errors_of(:split, cpu_seconds: 4, before: "Probe.deny_perf")
    expect(errors).to match(shares: all(be < 8), totals: all(be < 3))
  end

  it "hold roughly without signals" do
    expect(errors_of(:half_asleep, cpu_seconds: 1, signals: false)).to match(shares: all(be < 12), totals: all(be < 3))
  end
end

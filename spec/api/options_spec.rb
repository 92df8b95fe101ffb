# frozen_string_literal: true

RSpec.describe "Options" do
  looped = {}.tap { |hash| hash[:self] = hash }
  {
    frequency: [0, 10_001, "99", nil, Float::NAN, Complex(1, 1)], threads: [:main, "all"], signals: [nil],
    max_depth: [2, 1.5], max_memory: [0, "1MB"], out: [1, ""], metadata: [[], looped], frequencies: [1],
    allocations: ["exact", 100], heap: [:exact]
  }.each do |name, values|
    values.each do |value|
      it "refuses #{name}: #{value.inspect} in one line, before the block runs" do
        expect do |block|
          expect do
            Profiler.profile(name => value, &block)
          end.to raise_error(ArgumentError, /\A.*#{name}.*\z/)
        end
          .not_to yield_control
      end
    end
  end

  it "takes any Numeric frequency, and limits of any size" do
    profile = Profiler.profile(frequency: 199/2r, max_depth: 1 << 80, max_memory: 1 << 80) { nil }
    expect(profile.stats[:requested_frequency]).to eq(99.5)
  end

  it "takes features that are off, and only names that a tracepoint can have" do
    expect(Profiler.profile(allocations: false, heap: false, native: false, kernel_events: []) { 1 }.value).to eq(1)
    ["sched:sched_switch", ["sched"], ["../a:b"], ["a:b"] * 33].each do |kernel_events|
      expect { Profiler.start(kernel_events:) }.to raise_error(ArgumentError, /kernel_events must be an Array/)
    end
  end

  it "refuses a STACKPROF_RS_SIGNAL that is no signal" do
    outcome = run_ruby("Profiler.start", env: { "STACKPROF_RS_SIGNAL" => "LOUD" })
    expect(outcome.err).to match(/STACKPROF_RS_SIGNAL must be .*"LOUD" \(ArgumentError\)/)
  end

  it "needs a block", :untyped do
    [-> { Profiler.profile }, -> { Profiler.with_labels(a: 1) }, -> { Profiler.span("a") }].each do |call|
      expect(&call).to raise_error(ArgumentError, /needs a block/)
    end
  end
end

# frozen_string_literal: true

RSpec.describe "Long labels" do
  it "are cut once they have had an eighth of max_memory, and their samples keep their stacks" do
    profile = Profiler.profile(max_memory: 4 << 20) do
      (1..40).each { |number| Profiler.with_labels(body: "#{number}:#{"é" * 50_000}") { first_job(0.01) } }
    end
    lengths = profile.labels[:body].map(&:bytesize)
    expect(lengths.select { _1 > 100_000 }.size).to be_between(1, 5)
    expect(lengths.reject { _1 > 100_000 }).to all(be_between(250, 260))
    expect(profile.stats[:lost].keys.grep(/max_memory/)).to eq([:label_over_max_memory])
    expect(seconds_of(profile, :cpu, under: "first_job")).to be > 0.3
  end

  it "do not pile up on their way to a recording", :exhaustive do
    expect(answer_of(<<~'RUBY')).to be < 64
      def label = 400.times { |number| Profiler.with_labels(body: "#{number}#{"x" * 500_000}") { burn(0.004) } }
      def peak_mib = File.read("/proc/self/status")[/^VmHWM:\s+(\d+)/, 1].to_i / 1024
      # The first round shows how much garbage Ruby lets pile up by itself.
      label
      before = peak_mib
      Profiler.profile(max_memory: 8 << 20) { label }
      answer peak_mib - before
    RUBY
  end
end

# frozen_string_literal: true

RSpec.describe "A program that traps the sampler's signal while it is sampled" do
  ["trap(:URG, &handler)", 'Signal.trap("SIGURG", handler)', 'Kernel.trap(Signal.list["URG"], handler)'].each do |call|
    it "gets no tick through #{call}, and sampling goes on" do
      before, calls, cpu = answer_of(<<~RUBY, flags: %w[-w])
        calls = 0
        handler = proc { calls += 1 }
        before = nil
        profile = Profiler.profile do
          first_job(0.02)
          before = #{call}
          second_job(0.2)
          Process.kill("URG", Process.pid)
          sleep 0.01 while calls.zero?
        end
        answer [before, calls, seconds_of(profile, :cpu, under: "second_job")]
      RUBY
      expect([before, calls, cpu]).to match(["SYSTEM_DEFAULT", 1, be > 0.1])
    end
  end

  it "gets none past a debugger's prepended modules, nor through an alias chain that is made later", :linux do
    expect(answer_of(<<~RUBY, flags: %w[-w])).to eq([0, %w[SYSTEM_DEFAULT SYSTEM_DEFAULT], false])
      module Debugger; def trap(...) = super; end
      [Kernel, Signal.singleton_class].each { _1.prepend(Debugger) }
      trap("HUP", Signal.trap("HUP", "DEFAULT"))
      Profiler.start
      class << Kernel; alias earlier_trap trap; def trap(...) = earlier_trap(...); end
      calls = 0
      before = [trap("URG") { calls += 1 }, Signal.trap(16) { calls += 1 }]
      Kernel.trap("HUP", "DEFAULT")
      burn(0.2)
      answer [calls, before, Object.new.respond_to?(:trap)]
    RUBY
  end

  it "still has trap's own errors" do
    expect(answer_of(<<~RUBY)).to eq(%w[ArgumentError] * 4)
      Profiler.start
      answer([[], ["URG"], ["NOPE", "DEFAULT"], [Object.new, "EXIT"]].map { |given| Signal.trap(*given) rescue $!.class.name })
    RUBY
  end
end

# frozen_string_literal: true

RSpec.describe "Under a garbage collector other than Ruby's default", :in_folder do
  # No Ruby that is tested here can load another, so it only says that it has.
  def under_mmtk(script)
    run_ruby(<<~RUBY)
      $VERBOSE = nil
      def GC.config = { implementation: "mmtk" }
      #{script}
    RUBY
  end

  it "whatever would measure is refused with the reason, before its block runs" do
    messages = under_mmtk(<<~RUBY).value
      starts = [*%i[profile start collector tracer injector].map { Profiler.method(_1) }, Profiler::StackRecorder.method(:new)]
      answer(starts.map { |start| start.call { abort } rescue [$!.class.name, $!.message] })
    RUBY
    expect(messages).to match([["StackprofRs::UnsupportedError", /default garbage collector, not mmtk/]] * 6)
  end

  it "what is left on in an app passes through and says so once, and files can still be read" do
    outcome = under_mmtk(<<~RUBY)
      values = [Profiler.watch(slower_than: 0).measure("a") { 1 }, Profiler::JobMiddleware.new.measure("a") { 2 }]
      answer [values, Profiler.continuous.running?, kernel_resources[:samplers], Profiler.unavailable[:sampling],
              Profiler::Profile.read(StringIO.new("a;b 3")).total(:samples)]
    RUBY
    expect(outcome.value).to match([[1, 2], false, 0, /not mmtk/, 3])
    expect(outcome.err.lines).to match([/nothing is profiled.*not mmtk/])
  end
end

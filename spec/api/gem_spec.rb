# frozen_string_literal: true

RSpec.describe StackprofRs do
  def plain_ruby(script) = run_command(RbConfig.ruby, "-w", "-I#{ROOT}/lib", "-e", script)

  it "gives a reason for each capability that it lacks" do
    expect(Profiler.capabilities).to include(sampling: true, gvl: RUBY_VERSION >= "3.2")
    expect(Profiler.unavailable.keys).to eq(Profiler.capabilities.reject { |_, works| works }.keys)
    expect(Profiler.unavailable.values).to all(be_a(String))
  end

  it "keeps its internals private" do
    expect(described_class.constants).to match_array(
      %i[VERSION Error UnsupportedError PermissionError FormatError SerializeError Profile Recording StackRecorder
         Collector Counter Trace Syscall TraceSignal Injector Capture Finding Watch Middleware JobMiddleware Exporter
         Listener]
    )
  end

  it "takes the name Profiler only when it is free and wanted" do
    expect(plain_ruby('require "stackprof_rs"; p Profiler')).to have_attributes(out: "StackprofRs\n", err: "")
    expect(plain_ruby('Profiler = 1; require "stackprof_rs"; p Profiler')).to have_attributes(out: "1\n", err: "")
    expect(plain_ruby('require "stackprof_rs/core"; p defined?(Profiler)').out).to eq("nil\n")
  end

  { "on Windows" => [:RUBY_PLATFORM, "x64-mingw-ucrt", /needs CRuby on Linux or macOS/],
    "on a Ruby that it has no build for" => [:RUBY_VERSION, "4.1.0", /no extension for Ruby 4.1.0/] }
    .each do |where, (constant, value, reason)|
    context where do
      define_method(:output_of) do |script|
        faking = "Object.send(:remove_const, :#{constant}); #{constant} = #{value.dump}"
        plain_ruby("#{faking}; require 'stackprof_rs'\n#{script}").out
      end

      it "passes labels and spans through, and refuses to measure" do
        expect(output_of(<<~RUBY).split).to eq(%w[3 nil [false] [StackprofRs::UnsupportedError] []])
          p Profiler.with_labels(a: 1) { Profiler.span("b") { 3 } }, Profiler.stop, Profiler.capabilities.values.uniq
          p [-> { Profiler.profile { 1 } }, -> { Profiler.start }, -> { Profiler::StackRecorder.new }].map { _1.call rescue $!.class }.uniq
          p $LOADED_FEATURES.grep(/stackprof_rs.so/)
        RUBY
        expect(output_of("puts Profiler.unavailable[:sampling]")).to match(reason)
      end

      it "passes jobs through, and exports nothing" do
        script = 'p Profiler::JobMiddleware.new.measure("a") { 3 }, Profiler.continuous.running?'
        expect(output_of(script).split).to eq(%w[3 false])
      end
    end
  end

  it "refuses an extension that was built for another Ruby", :exhaustive do
    other = Dir["#{ROOT}/lib/stackprof_rs/*/stackprof_rs.so"].grep_v(%r{/#{RUBY_VERSION[/\d+\.\d+/]}/}).first
    skip "an extension for a second Ruby is not installed in lib/" unless other

    expect(plain_ruby("require #{other.dump}").err).to match(/was built for Ruby|incompatible|undefined symbol/)
  end
end

# frozen_string_literal: true

RSpec.describe "The StackProf drop-in", :in_folder do
  def with_shim(script, **options) = answer_of(%(require "stackprof_rs/stackprof"\n#{script}), **options)

  def frame(result, name) = result[:frames].values.find { |frame| frame[:name].end_with?(name) }

  it "counts measured time, over several starts, and in wall mode for the starting thread alone" do
    cpu, wall, elapsed = with_shim(<<~RUBY)
      2.times { StackProf.start(mode: :cpu, interval: 2000.0); first_job(0.2); StackProf.stop; second_job(0.02) }
      cpu = StackProf.results
      Thread.new { sleep }
      began = wall_now
      answer([cpu, StackProf.run(raw: true, metadata: { at: 1..2 }, unknown: 1) { sleep 0.1 }, wall_now - began])
    RUBY
    # The sampler's own time is not counted, so the rate is low.
    expect(cpu).to include(mode: :cpu, interval: 2000.0, samples: be_within(5).percent_of(200), missed_samples: 0)
    expect([frame(cpu, "first_job")[:total_samples], frame(cpu, "second_job")]).to match([be > 170, nil])
    expect(wall).to include(mode: :wall, samples: be_between(98, (elapsed * 1000) + 1), metadata: { at: 1..2 })
    expect(wall.values_at(:raw_sample_timestamps, :raw_timestamp_deltas).map(&:size)).to all(eq(wall[:samples]))
    expect(frame(wall, "StackProf.run")).to include(file: "<cfunc>")
  end

  it "has StackProf's life cycle and errors, and stops in a fork" do
    expect(with_shim(<<~RUBY)).to eq([nil, true, false, nil, 0, true, false, Hash, nil, false, *[ArgumentError] * 3])
      seen = [StackProf.results, StackProf.start, StackProf.start, StackProf.results]
      seen << Process.wait2(fork { exit!(StackProf.running? ? 1 : 0) }).last.exitstatus
      seen += [StackProf.stop, StackProf.stop, StackProf.results.class, StackProf.results, StackProf.sample]
      answer(seen + [{ mode: :x }, { interval: 0 }, { metadata: 1 }].map { |options| StackProf.start(options) rescue $!.class })
    RUBY
  end

  it "takes samples by hand, and shows or leaves out the collector" do
    custom, with_gc, without_gc = with_shim(<<~RUBY)
      def twice = [StackProf.sample, StackProf.sample]
      answer([StackProf.run(mode: :custom, raw: true) { twice },
              *[false, true].map { |ignore_gc| StackProf.run(interval: 100, ignore_gc:, aggregate: false) { 10.times { GC.start } } }])
    RUBY
    expect(custom).to include(samples: 2, interval: nil, raw: end_with(2))
    expect(custom[:frames].values.first(2))
      .to match([include(name: "StackProf.sample", samples: 2), include(lines: { 2 => [2, 0] })])
    expect(frame(with_gc, "(garbage collection)")).to include(file: "", samples: with_gc[:gc_samples])
    expect(with_gc[:frames].values.flat_map(&:keys)).not_to include(:edges, :lines)
    expect([without_gc[:gc_samples], frame(without_gc, "(garbage collection)")]).to eq([0, nil])
  end

  it "counts objects, and not its own" do
    skip Profiler.unavailable[:allocations] unless Profiler.capabilities[:allocations]
    expect(with_shim(<<~RUBY)).to eq([1000, 100])
      def make = 1000.times { Object.new }
      answer([1, 1, 10].map { |interval| StackProf.run(mode: :object, interval:) { make }[:samples] }.drop(1))
    RUBY
  end

  it "can be shared by threads, and used in a trap handler" do
    expect(with_shim(<<~RUBY)).to eq([true, Hash, 0])
      TracePoint.new(:line) { Thread.pass if _1.path.end_with?("api.rb") }.enable
      Array.new(3) { Thread.new { 15.times { StackProf.run { 1 } } } }.each(&:join)
      trap("USR1") do
        answer([StackProf.start, StackProf.stop && StackProf.results.class, kernel_resources[:samplers]])
        exit
      end
      Process.kill("USR1", $$)
      sleep
    RUBY
  end

  it "stands in for the gem's files, and refuses to join the gem", :any_ruby do
    env = { "STACKPROF_OUT" => "a.dump", "STACKPROF_MODE" => "cpu" }
    script = "%w[stackprof_rs/stackprof stackprof/report stackprof/autorun].each { require _1 }; first_job(0.05)"
    expect(run_ruby(script, env:, flags: ["-w"]).err).to eq("StackProf results dumped at: a.dump\n")
    expect(Profiler::Profile.read("a.dump").to_folded(metric: :cpu)).to include("first_job")
    expect(run_ruby('module StackProf; def self.start = 1; end; require "stackprof_rs/stackprof"').err)
      .to include("the stackprof gem is already loaded")
  end

  it "saves dumps from its middleware, and prints and adds them", :any_ruby do
    File.write("app.rb", "def handle(_env)\n  StackProf.sample\nend\n")
    out = with_shim(<<~RUBY)
      require "./app"
      app = StackProf::Middleware.new(method(:handle), enabled: ->(env) { env }, mode: :custom, raw: true, save_every: 2)
      [true, false, true].each { app.call(_1) }
      report = StackProf::Report.from_file(*Dir["tmp/stackprof-custom-*.dump"])
      answer({ text: [], method: ["handle"], files: [], file: ["app.rb"], stackcollapse: [], graphviz: [], callgrind: [],
               timeline_flamegraph: [], d3_flamegraph: [], json: [] }.to_h do |name, arguments|
        $stdout = StringIO.new
        (name == :text ? report + report : report).public_send(:"print_\#{name}", *arguments)
        [name, $stdout.string]
      end)
    RUBY
    expect(out).to include(
      text: /Mode: custom\(\).*^ +4 \(100.0%\) +4 \(100.0%\) +StackProf.sample$/m, files: /2 +\(100.0%\).*app.rb/,
      method: /callers:.*callees \(2 total\).*2 +\(100.0%\) +\| +2 +\| +StackProf.sample/m, file: /\| +3 +\| end/,
      stackcollapse: /Object#handle;StackProf.sample 2$/, graphviz: /"2" -> "1" \[label="2"/,
      callgrind: /fn=StackProf.sample\n0 2$/, timeline_flamegraph: /\Aflamegraph\(\[/, d3_flamegraph: /<!DOCTYPE/i,
      json: /"samples":2/
    )
  end
end

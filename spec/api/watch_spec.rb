# frozen_string_literal: true

RSpec.describe "Profiler.watch" do
  include_context "with watches"

  before do
    define(<<~RUBY)
      class EventLoop
        include Work
        def handle_fast = first_job(0.0002)
        def handle_timer = (second_job(0.06); fetch; :done)
        def handle_nested = handle_timer
        def handle_deep(depth) = depth.zero? ? sleep(0.03) : handle_deep(depth - 1)
        def handle_error = (sleep 0.03; raise "mine")
        def handle_block = yield
        def fetch = sleep(0.15)
      end
    RUBY
  end

  let(:events) { EventLoop.new }

  it "gives one capture for each slow call, at once, with that call's samples alone" do
    watch("EventLoop#handle_*", slower_than: 0.2)
    2.times do |round|
      100.times { events.handle_fast }
      first_job(0.02)
      cpu = cpu_now
      began = wall_now
      expect(events.handle_timer).to eq(:done)
      elapsed = wall_now - began
      cpu = cpu_now - cpu
      capture = captures.grep(having_attributes(name: "EventLoop#handle_timer")).fetch(round)

      expect(capture.elapsed).to be_between(0.21, elapsed)
      expect(capture.started_at).to be_within(elapsed + 1).of(Time.now)
      expect(capture.breakdown.values.sum).to be_within(1e-6).of(capture.elapsed)
      expect(capture.breakdown[:blocked]).to be > 0.13
      expect(capture.profile.total(:cpu) / 1e9).to be_between(0.059, cpu)
      expect(samples_of(capture.profile, under: "first_job")).to be_empty
      expect(seconds_of(capture.profile, :cpu, under: "second_job")).to be > 0.05
      expect(seconds_of(capture.profile, :wall, under: "EventLoop#fetch", leaf: "Kernel#sleep")).to be > 0.13
    end
  end

  it "describes a capture" do
    watch("EventLoop#fetch")
    Profiler.with_labels(tenant: "a\nb") { events.fetch }
    capture = captures.first
    expect(capture).to have_attributes(labels: { tenant: "a\nb" }, counters: nil, path: nil)
    expect(capture.cause).to match(%r{\A\d+ ms in sleep, from /app/defined.rb:9 in EventLoop#fetch\z})
    expect(capture.to_s.lines.grep_v(/without a CPU/)).to start_with(
      /\AEventLoop#fetch tenant=a\\nb took .*s: \d+ ms in sleep/, /\A    Remove the sleep/, /\A  blocked \d+ ms/,
      %r{ms  blocked   /app/defined.rb:9 in EventLoop#fetch > Kernel#sleep}
    )
    stored = parse(capture.profile.to_pprof)
    expect(stored.top.first.name).to eq("Kernel#sleep")
    expect(samples_of(stored, leaf: "Kernel#sleep").first.frames.map(&:name).count("EventLoop#fetch")).to eq(1)
    expect(Profiler::Capture.new(stored)).to have_attributes(name: "EventLoop#fetch", cause: capture.cause)
    expect(capture.breakdown.key?(:gvl_wait)).to eq(Profiler.capabilities[:gvl])
  end

  it "reports only the outermost of nested and recursive calls" do
    watch("EventLoop#handle_*")
    events.handle_nested
    events.handle_deep(2000)
    expect(captures.map(&:name)).to eq(%w[EventLoop#handle_nested EventLoop#handle_deep])
  end

  it "reports a call that raises, throws or breaks, and changes none of those" do
    watch("EventLoop#handle_*")
    expect { events.handle_error }.to raise_error(RuntimeError, "mine")
    expect(catch(:out) { events.handle_block { throw :out, 1 } }).to eq(1)
    expect(events.handle_block { break 2 }).to eq(2)
    expect(captures.size).to eq(3)
  end

  it "keeps threads apart", :linux do
    watch("EventLoop#handle_block")
    jobs = %i[first_job second_job] * 2
    jobs.map { |job| named_thread(job.to_s) { 3.times { events.handle_block { send(job, 0.04) } } } }.each(&:join)
    expect(captures.size).to eq(12)
    captures.each do |capture|
      job = capture.profile.each_sample.first.labels[:thread_name]
      expect(capture.profile.total(:cpu) / 1e9).to be_within(0.01).of(0.04)
      expect(samples_of(capture.profile, under: job)).not_to be_empty
      expect(samples_of(capture.profile, under: (jobs - [job.to_sym]).first.to_s)).to be_empty
    end
  end

  it "keeps fibers apart, and counts a fiber as blocked while another runs" do
    watch("EventLoop#handle_block")
    fibers = %i[first_job second_job].map do |job|
      Fiber.new { Profiler.with_labels(job:) { events.handle_block { 4.times { Fiber.yield send(job, 0.02) } } } }
    end
    5.times { fibers.each(&:resume) }
    expect(captures.map(&:labels)).to eq([{ job: "first_job" }, { job: "second_job" }])
    captures.zip(%w[second_job first_job]) do |capture, other|
      expect(samples_of(capture.profile, under: other)).to be_empty
      expect(capture.profile.total(:cpu) / 1e9).to be_within(0.01).of(0.08)
      expect(seconds_of(capture.profile, :wall, leaf: "Fiber.yield", state: "blocked")).to be > 0.055
    end
  end

  it "measures blocks, with labels, spans, counters and metadata" do
    measuring = watch(counters: true, metadata: { host: "a" })
    value = measuring.measure("import", file: "a.csv") { Profiler.span("read") { Array.new(1000) { +"" } }.size }
    expect(value).to eq(1000)
    expect(captures).to match([have_attributes(name: "import", labels: { file: "a.csv" })])
    expect(captures.first.counters.allocations).to be_between(1000, 3000)
    expect(captures.first.profile.spans.map(&:kind)).to include("read")
    expect(captures.first.profile.metadata).to include(host: "a", counters: include(:allocations))
  end

  it "serves several watches on one method, stopped in any order, beside a recording" do
    first, second = [0.01, 10].map { |slower_than| watch("EventLoop#handle_deep", slower_than:) }
    third = watch("EventLoop#handle_d*")
    profile = Profiler.profile { first_job(0.03).then { events.handle_deep(1) } }
    expect(captures.size).to eq(2)
    expect(seconds_of(profile, :cpu, under: "first_job")).to be > 0.02
    [first, third].each(&:stop)
    events.handle_deep(1)
    expect([captures.size, first.running?, second.running?]).to eq([2, false, true])
  end

  it "logs an error in the callback, which may itself call a watched method" do
    watch("EventLoop#handle_block") { events.handle_block { raise NotImplementedError, "oops" } }
    expect(events.handle_block { 5 }).to eq(5)
    expect(logged).to match([/callback for a slow EventLoop#handle_block failed: NotImplementedError: oops/])
  end

  it "reports a pattern that matches nothing: at once if its class is loaded, or else on stopping" do
    watching = watch("EventLoop#fetch", "EventLoop.fetch", "Absent#work")
    expect(watching.unmatched).to eq(%w[EventLoop.fetch Absent#work])
    expect(logged).to match([/no method has matched the pattern EventLoop\.fetch/])
    watching.stop
    expect(logged).to match([/EventLoop\.fetch/, /Absent#work/])
  end

  it "refuses bad arguments by name", :untyped do
    { ["fetch"] => /pattern must be like/, [:a] => /pattern/, ["A#b", { slower_than: "1" }] => /slower_than must be/,
      [{ slower_than: -1 }] => /slower_than/, [{ slower_than: Float::NAN }] => /slower_than/,
      [{ counters: 1 }] => /counters must be/, [{ out: "x" }] => /unknown option :out/,
      [{ frequency: 0 }] => /frequency must be/ }.each do |arguments, message|
      options = arguments.last.is_a?(Hash) ? arguments.last : {}
      expect { Profiler.watch(*(arguments - [options]), **options) }.to raise_error(ArgumentError, message)
    end
    expect { watch.measure("x") }.to raise_error(ArgumentError, /needs a block/)
  end
end

# frozen_string_literal: true

require "logger"

RSpec.describe StackprofRs::StackRecorder do
  subject(:recorder) { described_class.new }

  after { recorder.stop }

  it "serializes a window as UTC times and gzipped pprof" do
    expect(recorder.record { [first_job(0.4), :done].last }).to eq(:done)
    start, finish, pprof = recorder.serialize
    profile = parse(pprof)
    expect([start, finish]).to all(be_utc).and all(be_within(30).of(Time.now))
    expect(pprof).to have_attributes(encoding: Encoding::BINARY).and start_with("\x1F\x8B".b)
    expect(profile).to have_attributes(started_at: start, duration: be_within(0.01).of(finish - start), spans: [])
    expect(seconds_of(profile, :cpu, under: "first_job")).to be_within(0.04).of(0.4)
    expect(profile.stats[:requested_frequency]).to eq(99)
    expect(profile.each_sample.map(&:time).uniq).to eq([nil])
  end

  it "starts each window where the last one finished" do
    recorder.start
    first = recorder.serialize
    cleared = recorder.clear
    second = recorder.serialize
    recorder.stop
    expect([first[1], second[0], recorder.serialize[0]]).to match([be < cleared, cleared, second[1]])
  end

  it "drops the window on clear and on reset_after_fork, and goes on sampling" do
    recorder.start(frequency: 997)
    %i[clear reset_after_fork].each do |drop|
      first_job(0.1)
      recorder.public_send(drop)
      second_job(0.1)
      profile = parse(recorder.serialize!)
      expect(samples_of(profile, under: "first_job")).to be_empty
      expect(profile.total(:cpu) / 1e9).to be_within(0.02).of(0.1)
    end
  end

  it "adds up many short stretches, and nothing in between", :linux, :untyped do
    100.times do
      recorder.record { first_job(0.004) }
      second_job(0.002)
    end
    profile = parse(recorder.serialize!)
    expect(seconds_of(profile, :cpu, under: "first_job")).to be_between(0.3, 0.5)
    expect(samples_of(profile, under: "second_job")).to be_empty
  end

  it "counts the open window in its stats" do
    recorder.start
    burn(0.2)
    expect(recorder.stats).to include(samples: be_positive, overhead_ns: be_positive, memory: be_positive, windows: 0)
  end

  it "gives a valid, empty profile before it has started" do
    expect(parse(recorder.serialize!)).to have_attributes(stats: include(samples: 0, frequency: nil), top: [])
    expect(recorder.inspect).to include("stopped")
  end

  it "leaves out CPU time when that is disabled" do
    recorder = described_class.new(cpu_time_enabled: false)
    recorder.record { first_job(0.1) }
    profile = parse(recorder.serialize!)
    expect([profile.metrics, profile.total(:cpu)]).to eq([%i[samples wall], nil])
    expect(seconds_of(profile, :wall, under: "first_job")).to be > 0.05
  end

  it "loses no sample and counts none twice while ten threads serialize at once" do
    recorder.start(frequency: 2000)
    worker = named_thread("worker") do
      before = cpu_now
      500.times { [first_job(0.001), Thread.pass] }
      cpu_now - before
    end
    windows = Array.new(10) { Thread.new { [].tap { |own| own << recorder.serialize while worker.join(0.02).nil? } } }
    windows = windows.flat_map(&:value)
    windows << recorder.stop.serialize
    profiles = windows.map { |window| parse(window.last) }

    expect(windows.sort_by(&:first).each_cons(2).map { |earlier, later| later[0] - earlier[1] }).to all(be_zero)
    expect(profiles.sum { |profile| profile.total(:samples) }).to eq(recorder.stats[:samples]).and be > 100
    expect(profiles.sum do |profile|
             seconds_of(profile, :cpu, thread_name: "worker")
           end).to be_within(2).percent_of(worker.value)
    expect(recorder.stats).to include(windows: windows.size, overhead_ns: be_positive)
  end

  it "logs a failure and returns nil from serialize, and raises it from serialize!" do
    failing = Class.new { def serialize(_) = raise(StackprofRs::SerializeError, "cannot encode") }.new
    recorder = described_class.new.tap { |fresh| fresh.instance_variable_set(:@subscription, failing) }
    Profiler.logger = Logger.new(log = StringIO.new)
    expect(recorder.serialize).to be_nil
    expect(log.string).to include("cannot encode")
    expect { recorder.serialize! }.to raise_error(Profiler::SerializeError)
  ensure
    Profiler.logger = nil
  end

  it "refuses to start twice, and the first run goes on" do
    recorder.start
    expect { recorder.record { nil } }.to raise_error(Profiler::Error, /already running/)
    expect(recorder).to be_running
  end

  it "refuses what it cannot do", :untyped do
    expect { described_class.new(heap_samples_enabled: 1) }.to raise_error(ArgumentError, /heap_samples_enabled/)
    expect { described_class.new(cpu_time_enabled: "yes") }.to raise_error(ArgumentError, /cpu_time_enabled/)
    expect { recorder.start(out: "x.pb.gz") }.to raise_error(ArgumentError, /out/)
  end
end

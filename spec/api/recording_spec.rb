# frozen_string_literal: true

RSpec.describe "Recordings" do
  # Timers count the kernel's ticks, and on a busy machine a thread can meet more of them than its CPU time explains.
  def expect_rate(profile, frequency)
    stretch = profile.duration * 1e9 / profile.total(:cpu)
    expect(profile.stats[:frequency]).to be_between(0.7 * frequency, 1.3 * frequency * [stretch, 1].max)
  end

  describe "Profiler.profile" do
    it "returns the block's value in a profile of it" do
      began = Time.now
      profile = Profiler.profile(metadata: { run: 7, tags: [:a, 1.5, nil], at: 1r }) { [first_job(0.2), :done].last }
      expect(profile).to have_attributes(value: :done, pid: Process.pid, metrics: %i[samples cpu wall])
      expect(profile.metadata).to eq(run: 7, tags: ["a", 1.5, nil], at: "1/1")
      expect(profile.started_at + profile.duration).to be_between(began + 0.19, Time.now + 0.01)
      expect(seconds_of(profile, :cpu, under: "first_job")).to be_within(0.03).of(0.2)
      expect(profile.stats).to include(samples: profile.total(:samples), requested_frequency: 997,
                                       overhead_ns: be_positive)
    end

    it "lets an exception, a throw and a break through, and cleans up" do
      error = IOError.new("mine")
      before = kernel_resources
      expect { Profiler.profile { raise error } }.to raise_error(equal(error))
      expect(catch(:out) { Profiler.profile { throw :out, 1 } }).to eq(1)
      expect(Profiler.profile { break 2 }).to eq(2)
      expect(kernel_resources).to eq(before)
    end

    it "gives a valid profile for an empty block, with no made-up rate" do
      profile = parse(Profiler.profile(frequency: 1, threads: :current) { nil }.to_pprof)
      expect(profile.total(:wall)).to be_between(0, 1e9)
      expect(profile.stats).to include(frequency: nil) if profile.total(:samples).zero?
      expect(profile.to_s).to start_with("Profile:")
    end

    it "follows only the calling thread with threads: :current" do
      profile = Profiler.profile(threads: :current) { Thread.new { second_job(0.1) }.join }
      expect(profile.each_sample.map { |sample| sample.labels[:thread_id] }.uniq).to eq([Process.pid.to_s])
      expect(seconds_of(profile, :wall, leaf: "Thread#join")).to be > 0.08
    end

    [10, 99, 2000].each do |frequency|
      it "reaches #{frequency} Hz", perf: frequency > 100 do
        profile = Profiler.profile(frequency:) { burn(frequency == 10 ? 1 : 0.5) }
        expect_rate(profile, frequency)
      end
    end

    it "drops detail past max_memory, counts it, and keeps the totals", :perf do
      profile = Profiler.profile(max_memory: 20_000, threads: :current) do
        before = cpu_now
        200.times { |index| Profiler.with_labels(index: index.to_s * 200) { descend(index) { burn(0.004) } } }
        cpu_now - before
      end
      expect(profile.total(:cpu) / 1e9).to be_within(3).percent_of(profile.value)
      expect(profile.stats[:lost]).to include(timeline_over_max_memory: be_positive, stack_over_max_memory: be_positive)
      expect(samples_of(profile, leaf: "(over max_memory)").sum { _1.values[:samples] })
        .to eq(profile.stats[:lost][:stack_over_max_memory])
    end
  end

  describe "Profiler.start and .stop" do
    it "stop the newest recording first, and then nothing" do
      recordings = [1, 2, 3].map { |number| Profiler.start(metadata: { number: }) }
      recordings[1].stop
      expect(Array.new(3) { Profiler.stop&.metadata }).to eq([{ number: 3 }, { number: 1 }, nil])
      expect(recordings.map(&:running?)).to all(be(false))
    end

    it "do not stop a block's recording" do
      expect(Profiler.profile { Profiler.stop }.value).to be_nil
    end

    it "give every thread that stops a recording the same profile" do
      recording = Profiler.start
      expect(recording.inspect).to include("running")
      profiles = Array.new(4) { Thread.new { recording.stop } }.map(&:value)
      expect([*profiles, recording.stop, recording.snapshot].uniq.size).to eq(1)
    end

    it "take snapshots that disturb nothing" do
      recording = Profiler.start
      first_job(0.2)
      snapshot = recording.snapshot
      second_job(0.2)
      expect(recording).to be_running
      expect(jobs(snapshot)).to match([be_within(0.03).of(0.2), 0])
      expect(jobs(recording.stop)).to all(be_within(0.04).of(0.2))
    end

    it "overlap, each with all of its own samples at its own rate" do
      slow = Profiler.start(frequency: 50)
      first_job(0.5)
      fast = Thread.new { Profiler.start(frequency: 200) }.value
      second_job(0.5)
      slow = slow.stop
      burn(0.2)
      fast = fast.stop
      expect(jobs(slow)).to all(be_within(0.12).of(0.5))
      expect(jobs(fast)).to match([0, be_within(0.08).of(0.5)])
      expect_rate(slow, 50)
      expect_rate(fast, 200)
    end

    it "count a wait only from their own start" do
      outer = Profiler.start
      sleeper = asleep(named_thread("sleeper") { sleep })
      sleep 0.3
      inner = Profiler.profile { sleep 0.1 }
      sleeper.kill.join
      expect(seconds_of(inner, :wall, thread_name: "sleeper")).to be_within(0.005).of(inner.duration)
      expect(seconds_of(outer.stop, :wall, thread_name: "sleeper", leaf: "Kernel#sleep")).to be > 0.37
    end
  end

  def jobs(profile) = %w[first_job second_job].map { |job| seconds_of(profile, :cpu, under: job) }
end

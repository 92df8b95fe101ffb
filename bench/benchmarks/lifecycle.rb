# frozen_string_literal: true

# Work whose stacks differ: about a thousand of them, 30 to 60 frames deep.
module VariedWork
  def self.left(path) = step(path)
  def self.right(path) = step(path)

  def self.step(path)
    return 300.times { nil } if path < 2

    path.even? ? left(path >> 1) : right(path >> 1)
  end

  def self.run(seconds)
    finish = Bench.clock + seconds
    Bench.at_depth(30) { step(rand(1024)) while Bench.clock < finish }
  end
end

Bench.define("start_stop") do
  # stackprof cannot run two recordings.
  costs = interleaved(7, installed - [:stackprof]) do |profiler|
    profiler.during(997) { 1e6 * median(Array.new(500) { seconds { profiler.during(997) { nil } } }) }.first
  end
  target_beside(:vernier, report("Start and stop while another recording runs", "us", costs), 0.1)
end

Bench.define("serialize") do
  rounds = interleaved(3) do |profiler|
    GC.start
    before = memory_kib("VmRSS")
    File.write("/proc/self/clear_refs", "5")
    handle = profiler.start.call(10_000)
    VariedWork.run(6)
    result = nil
    elapsed = seconds { profiler.serialize.call(result = profiler.stop.call(handle)) }
    samples = profiler.samples.call(result)
    [samples, *[elapsed * 1000, (memory_kib("VmHWM") - before) / 1024.0].map { |cost| cost * 60_000 / samples }]
  end
  samples, times, memory = Array.new(3) { |column| rounds.transform_values { |own| own.map { |round| round[column] } } }
  report("Samples in 6 s at 10,000 Hz; the next two are scaled to 60,000", "samples", samples)
  target_beside(:vernier, report("Stop and serialize 60,000 samples", "ms", times), 0.1)
  target_beside(:vernier, report("Peak memory added by recording and serializing them", "MiB", memory), 1.0)
end

Bench.define("windows") do
  growth = isolated(:stackprof_rs) do
    recorder = StackprofRs::StackRecorder.new.start(frequency: 5000)
    warm, later = [0...2000, 2000...3000].map do |windows|
      windows.each do |window|
        StackprofRs.with_labels(window:) { VariedWork.run(0.005) }
        # Emptied, so that the bytes do not wait for a collection.
        recorder.serialize!.clear
      end
      GC.start
      memory_kib("VmRSS")
    end
    (later - warm) / 1024.0
  end
  report("Memory growth over 1,000 StackRecorder windows, after 2,000 to warm up", "MiB", { stackprof_rs: [growth] })
  target("MiB", growth, 1.0)
end

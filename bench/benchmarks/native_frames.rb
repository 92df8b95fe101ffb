# frozen_string_literal: true

require_relative "sample_cost"

# The clock loop runs in libc and the vDSO for much of its time, so its samples have native frames to unwind and name.
Bench.define("native_sample_cost") do
  rounds = Array.new(9) do
    [false, true].map do |native|
      isolated(:stackprof_rs) do |ours|
        profiler = ours.dup.tap { |it| it.start = ->(hz) { StackprofRs.start(frequency: hz, native:) } }
        # Each file is read once in a process's life.
        profiler.during(997) { Overhead.during(0.2) }
        Overhead.microseconds_a_sample(profiler)
      end
    end
  end
  medians = report("Process CPU per sample at depth 200, 997 Hz", "us", %i[plain native].zip(rounds.transpose).to_h)
  target("times a plain sample", medians[:native] / medians[:plain], 2.0)
end

Bench.define("native_frames") do
  shares = interleaved(3, [:stackprof_rs]) do
    require "zlib"
    RubyVM::YJIT.enable if defined?(RubyVM::YJIT.enable)
    bytes = Array.new(30_000) { rand(4) }.join
    compressor = Module.new { define_singleton_method(:export) { Zlib::Deflate.deflate(bytes) } }
    profile = StackprofRs.profile(native: true) { 1000.times { compressor.export } }
    on_cpu = profile.each_sample.select { |sample| %w[running native].include?(sample.labels[:state]) }
    inside = on_cpu.map(&:frames).select { |frames| frames.any? { |frame| frame.name == "Zlib::Deflate.deflate" } }
    wrong = inside.count do |frames|
      native, (_, caller) = frames.slice_before { |frame| frame.name == "Zlib::Deflate.deflate" }.to_a
      caller&.file != __FILE__ || native.any? { |frame| frame.name == "(truncated)" }
    end
    100.0 * wrong / inside.size
  end
  yjit = defined?(RubyVM::YJIT.enable) ? "with YJIT" : "without YJIT, which this Ruby cannot turn on"
  medians = report("Samples in zlib that lack their native frames or their Ruby caller, #{yjit}", "%", shares)
  target("% of samples", medians[:stackprof_rs], 1.0)
end

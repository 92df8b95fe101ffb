# frozen_string_literal: true

require "objspace"
require_relative "../support/allocating"

RSpec.describe "Heap profiles", :linux do
  include_context "with memory profiles"

  let(:apple) { Allocating::Apple }
  let(:recorder) { Profiler::StackRecorder.new(heap_samples_enabled: true) }

  def window = GC.start.then { parse(recorder.serialize!) }

  it "has the objects that are still alive, with the bytes that Ruby gives for them" do
    profile = Profiler.profile(heap: true, allocations: :exact) { pears(5000) && Array.new(200) { "x" * 1000 } }
    strings = samples_of(profile, leaf: "String#*").map(&:values)
    expect(strings.sum { _1[:inuse_objects] }).to eq(200)
    expect(strings.sum { _1[:inuse_space] }).to eq(profile.value.sum { ObjectSpace.memsize_of(_1) })
    # The machine stack may hold on to a few.
    expect(objects_of(profile, Allocating::Pear, :inuse_objects)).to be < 10
  end

  it "carries objects from window to window until they are freed, and keeps none alive" do
    kept = []
    GC.start
    before = ObjectSpace.each_object(apple).count
    counts = recorder.record(allocations: :exact) do
      Thread.new { kept.concat(kept_apples(500)) && nil }.join
      [window, window, kept.clear && window].map { objects_of(_1, apple, :inuse_objects) }
    end
    expect(counts).to match([500, 500, be < 10])
    expect(ObjectSpace.each_object(apple).count).to be < before + 10
  end

  it "gives the heap as it was at the stop to the next window alone" do
    kept = recorder.record(allocations: :exact) { kept_apples(50) }
    expect(objects_of(parse(recorder.serialize!), apple, :inuse_objects)).to eq(kept.size)
    expect(parse(recorder.serialize!).total(:inuse_objects)).to be_nil
  end

  it "puts a slow leak first in a diff, among a hundred times as much garbage" do
    leaked = []
    work = -> { 8000.times { pears(100) && leak(leaked) } }
    before, after = recorder.record { Array.new(2) { work.call && window } }
    growth = after.diff(before)
    expect(growth.top(metric: :inuse_space, limit: 1).first.name).to end_with("#leak")
    expect(objects_of(after, String, :inuse_objects)).to be_within(2).percent_of(leaked.size)
  end

  def leak(leaked) = leaked << "entry #{leaked.size}"

  it "follows an object only for the recordings that ran when it was made, and for its own thread's" do
    kept = [recorder.start && kept_apples(300)]
    inner = Profiler.profile(heap: true) { Array.new(2) { kept_apples(200) } }
    own = Profiler.profile(heap: true, threads: :current) do
      Thread.new { kept << kept_apples(5000) }.join && kept_apples(100)
    end
    expect([inner, own, window].map { objects_of(_1, apple, :inuse_objects) }).to eq([400, 100, 5800])
  ensure
    recorder.stop
  end

  it "stays within max_memory, and its totals stay right" do
    kept, memory, profile = recorder.record(allocations: :exact, max_memory: 2 << 20) do
      [kept_apples(200_000), recorder.stats[:memory], window]
    end
    expect(memory).to be < 2 << 20
    expect(objects_of(profile, apple, :inuse_objects)).to be_within(12).percent_of(kept.size)
    expect(profile.stats[:lost]).to include(:heap_sample_over_max_memory)
  end
end

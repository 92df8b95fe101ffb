# frozen_string_literal: true

require_relative "../support/allocating"

RSpec.describe "Allocation profiles" do
  include_context "with memory profiles"

  let(:apple) { Allocating::Apple }
  let(:pear) { Allocating::Pear }

  it "counts every object by stack and class, as GC.stat does, beside the samples of time", :in_folder do
    profile = Profiler.profile(allocations: :exact, out: "objects.pb.gz") do
      allocated_during { [apples(3000), pears(2000), burn(0.02)] }
    end
    expect([objects_of(profile, apple), objects_of(profile, pear)]).to eq([3000, 2000])
    in_block = samples_of(profile, under: "allocated_during").sum { _1.values[:alloc_objects] }
    expect(in_block).to be_within(5).of(profile.value)
    line = Allocating.instance_method(:apples).source_location
    frames = samples_of(profile, allocation_class: apple.name).map { _1.frames.find(&:file) }
    expect(frames.map { [_1.file, _1.line] }).to all(eq(line))
    expect(profile.total(:cpu)).to be >= 20_000_000
    expect(go_top(:alloc_objects, "objects.pb.gz").keys).to include("Allocating#apples")
  end

  it "has no count unless asked, and a count of nothing is not nil" do
    expect(Profiler.profile { apples(1) }.total(:alloc_objects)).to be_nil
    expect(objects_of(Profiler.profile(allocations: true) { nil }, apple)).to eq(0)
  end

  it "follows labels and threads, and overlapping recordings each get their own" do
    outer = Profiler.start(allocations: :exact)
    inner = Profiler.profile(allocations: :exact, threads: :current) do
      Profiler.with_labels(tenant: "acme") { apples(10) }
      named_thread("other") { apples(100) }.join
    end
    apples(1000)
    expect([objects_of(inner, apple), objects_of(inner, apple, tenant: "acme")]).to eq([10, 10])
    expect(objects_of(outer.snapshot, apple)).to eq(1110)
    expect(objects_of(outer.stop.filter(thread: "other"), apple)).to eq(100)
  end

  it "puts each object in one window of a StackRecorder" do
    recorder = Profiler::StackRecorder.new(alloc_samples_enabled: true)
    windows = recorder.record(allocations: :exact) { [7, 0, 9].map { apples(_1) && recorder.serialize! } }
    expect(windows.map { objects_of(parse(_1), apple) }).to eq([7, 0, 9])
  end

  it "keeps the total past max_memory" do
    profile = Profiler.profile(allocations: :exact, max_memory: 1) { allocated_during { apples(5000) } }
    expect(profile.total(:alloc_objects)).to be_within(100).of(profile.value)
    expect(profile.stats[:lost]).to include(:stack_over_max_memory)
  end

  # The benchmark has the targets. These margins hold on a busy machine, and a biased estimate is far outside them.
  context "when it estimates" do
    def estimate(&) = Profiler.profile(allocations: true, frequency: 99) { allocated_during(&) }

    def share_of_apples(profile) = 100.0 * objects_of(profile, apple) / profile.total(:alloc_objects)

    it "is fair to sites that take turns" do
      kinds = [apple, apple, apple, pear, pear]
      profile = estimate { kinds.cycle(1_200_000, &:new) }
      expect(share_of_apples(profile)).to be_within(6).of(60)
      expect(profile.total(:alloc_objects)).to be_within(2).percent_of(profile.value)
    end

    # A million objects, since the hook stays on for the first 100,000.
    [5000, 50_000].each do |count|
      it "is fair to bursts of #{count} objects that come a hundred times as fast as the rest" do
        profile = estimate { (500_000 / count).times { apples(count) && count.times { pears(1) && count_to(400) } } }
        expect(share_of_apples(profile)).to be_within(6).of(50)
      end
    end

    it "is fair to C calls that make many objects" do
      text = "word " * 200_000
      profile = estimate { 8.times { text.split && apples(200_000) } }
      expect(share_of_apples(profile)).to be_within(10).of(50)
    end
  end

  it "is a flag of run", :linux, :any_ruby, :in_folder do
    script = "Kept = Class.new; KEPT = Array.new(300) { Kept.new }"
    stackprof_rs("run", "--allocations=exact", "--heap", "--", RbConfig.ruby, "-e", script)
    kept = Profiler::Profile.read("profile.pb.gz").filter(labels: { allocation_class: "Kept" })
    expect([kept.total(:alloc_objects), kept.total(:inuse_objects)]).to eq([300, 300])
    expect(stackprof_rs("run", "--allocations=all", "--", "true"))
      .to have_attributes(err: /allocations must be/, status: have_attributes(exitstatus: 2))
  end
end

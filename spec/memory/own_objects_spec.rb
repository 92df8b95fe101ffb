# frozen_string_literal: true

RSpec.describe "The profiler's own objects", :in_folder do
  before { Profiler.unavailable[:allocations]&.then { |reason| skip reason } }

  it "are not counted by StackProf's object mode, from its first run on" do
    expect(answer_of(<<~RUBY)).to eq([2, 2])
      require "stackprof_rs/stackprof"
      def two = (Object.new; Object.new)
      work = proc { two }.tap(&:call)
      answer(Array.new(2) { StackProf.run(mode: :object, &work)[:samples] })
    RUBY
  end

  it "are not among the allocations or the live objects, also those of labels, spans, jobs and snapshots", :linux do
    expect(answer_of(<<~RUBY)).to eq([[["Object", 1]], [["Object", 1]]])
      JOBS = Profiler::JobMiddleware.new
      LABELS = { a: "b" }.freeze
      KEPT = []
      def work(recording)
        Profiler.with_labels(LABELS) { Profiler.span(:a) { JOBS.measure(:b) { KEPT << Object.new } } }
        recording.snapshot
      end
      def counts(profile, metric)
        # At a call, the VM makes caches and a Hash for keywords in the caller's frame.
        rest = samples_of(profile, under: "Object#work").reject do |sample|
          leaf_of(sample) == "Object#work" && %w[(internal) Hash].include?(sample.labels[:allocation_class])
        end
        rest.map { [_1.labels[:allocation_class], _1.values[metric]] }.reject { _1.last.zero? }
      end
      profile = Array.new(2) { Profiler.start(allocations: :exact, heap: true).tap { work(_1) }.stop }.last
      answer(%i[alloc_objects inuse_objects].map { counts(profile, _1) })
    RUBY
  end

  it "do not hide those that a watched method in C makes" do
    expect(answer_of(<<~RUBY)).to be >= 10
      require "zlib"
      Profiler.watch("Zlib.zlib_version") { nil }
      profile = Profiler.profile(allocations: :exact) { 10.times { Zlib.zlib_version } }
      answer samples_of(profile, leaf: "Zlib.zlib_version", allocation_class: "String").sum { _1.values[:alloc_objects] }
    RUBY
  end
end

# frozen_string_literal: true

require_relative "../support/allocating"

RSpec.describe "Memory profiles and their host", :linux do
  it "refuses the Rubies whose hook can crash, and names the release that fixes it" do
    skip "this Ruby's hook is sound" unless RUBY_VERSION.match?(/\A3\.2\.[012]\z/)
    expect(Profiler.capabilities).to include(allocations: false, heap: false)
    expect { Profiler.start(allocations: :exact) }.to raise_error(Profiler::UnsupportedError, /allocations.*3\.2\.3/)
    expect { Profiler::StackRecorder.new(heap_samples_enabled: true) }.to raise_error(/heap.*3\.2\.3/)
  end

  context "where they work" do
    include_context "with memory profiles"

    it "follows objects through compaction and GC.stress" do
      expect(memory_answer(<<~RUBY, flags: ["--disable-gems"])).to match([be_between(2000, 2010), 2000 + 6000 + 20])
        profile = Profiler.profile(allocations: :exact, heap: true) do
          kept = Thread.new { Array.new(2000) { apples(3) && Apple.new } }.value
          GC.compact
          auto_compact
          2.times { GC.start(immediate_sweep: false) || 20_000.times { Class.new.new if (_1 % 100).zero? } }
          GC.auto_compact = false
          Thread.new do
            GC.stress = 1
            apples(20)
            GC.stress = false
          end.join
          kept
        end
        answer %i[inuse_objects alloc_objects].map { objects_of(profile, Apple, _1) }
      RUBY
    end

    it "keeps older objects out of the slots that a compaction fills, also once pages have been given back" do
      expect(memory_answer(<<~RUBY)).to match([3000, be < 10])
        older = Array.new(100_000) { "old \#{_1}" }.each_slice(5).map(&:first)
        profile = Profiler.profile(heap: true) do
          Thread.new { Array.new(400_000) { Pear.new } && nil }.join
          4.times { GC.start }
          Array.new(3000) { pears(30) && Apple.new }.tap { 2.times { GC.compact } }
        end
        answer [Apple, Pear].map { objects_of(profile, _1, :inuse_objects) }
      RUBY
    end

    it "starts afresh in a forked child, and survives a stack overflow" do
      expect(memory_answer(<<~RUBY)).to eq([[30, 30], [100, 100]])
        def overflow = [Pear.new, [1].each { overflow }]
        counts = ->(profile) { %i[alloc_objects inuse_objects].map { objects_of(profile, Apple, _1) } }
        Profiler.start(allocations: :exact, heap: true)
        kept = kept_apples(100)
        Fiber.new { begin; overflow; rescue SystemStackError; end }.resume
        reader, writer = IO.pipe
        Process.wait(fork { Thread.pass; kept = kept_apples(30); Marshal.dump(counts.call(Profiler.stop), writer) })
        answer [Marshal.load(reader), counts.call(Profiler.stop)]
      RUBY
    end

    it "starts and stops in every mode beside threads that allocate, and leaves no hook on" do
      expect(memory_answer(<<~RUBY, flags: ["--disable-gems"])).to eq(5)
        threads = Array.new(3) { Thread.new { loop { pears(20_000) && Thread.pass } } }
        [{ allocations: true }, { allocations: :exact }, { heap: true }].cycle(5) do |options|
          Profiler.profile(**options) { Thread.new { apples(30_000) }.join }
        end
        threads.each(&:kill).each(&:join)
        answer objects_of(Profiler.profile(allocations: :exact) { apples(5) }, Apple)
      RUBY
    end

    [{ allocations: true }, { allocations: :exact, heap: true }].each do |options|
      it "lets Ractors run under #{options}, and says what it could not see" do
        notes, live, before = memory_answer(<<~RUBY)
          profile = Profiler.profile(**#{options}) do
            apples(#{options[:heap] ? 1000 : 500_000})
            busy = Ractor.new { Ractor.receive }
            3.times do
              ractor = Ractor.new { 50_000.times { "a" * 30 } }
              ractor.respond_to?(:value) ? ractor.value : ractor.take
              GC.start
              pears(20_000)
            end
            GC.compact
          end
          answer [profile.stats[:notes], profile.total(:inuse_objects), objects_of(profile, Apple)]
        RUBY
        expect(notes).to include(options[:heap] ? /live heap is left out/ : /Ractor/)
        expect(live).to be_nil
        expect(before).to be >= 1000
      end
    end

    it "has lines under YJIT, or refuses the YJIT that a hook would harm", :yjit do
      outcome = memory_answer(<<~RUBY, flags: ["--yjit"])
        def listed = [rand]
        begin
          profile = Profiler.profile(allocations: :exact) { 5000.times { listed } }
          answer samples_of(profile, leaf: "Object#listed", allocation_class: "Array").map { _1.frames.first.line }.uniq
        rescue Profiler::UnsupportedError => e
          answer e.message
        end
      RUBY
      expect(outcome).to match({ "3.1" => /without YJIT/, "3.2" => [nil] }.fetch(RUBY_VERSION[0, 3], [3]))
    end
  end

  it "asks the kernel about each page of followed objects in a compaction, not each object", :in_folder do
    skip "strace is not installed" if system("strace", "-V", out: File::NULL).nil?
    obstacle = Profiler.unavailable.values_at(:heap, :syscalls).compact.first
    skip obstacle if obstacle

    script = "Profiler.profile(heap: true, allocations: :exact) { $kept = Array.new(50_000) { +'' }; GC.compact }"
    run_command(*%w[strace -o calls -e process_vm_readv], RbConfig.ruby, "-I#{ROOT}/lib", "-rstackprof_rs", "-e",
                script)
    expect(File.foreach("calls").grep(/\Aprocess_vm_readv/).size).to be_between(1, 5000)
  end
end

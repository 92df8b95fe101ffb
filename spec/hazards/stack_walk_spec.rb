# frozen_string_literal: true

RSpec.describe "A tick at an unsafe moment" do
  context "when one lands after every instruction", :linux do
    before { skip "single-stepping is written for x86-64" unless RUBY_PLATFORM.start_with?("x86_64") }

    it "counts as lost while a block becomes a Proc" do
      profile = profile_of(<<~RUBY)
        def make_procs = ("a" =~ /a/; 1.times { 1.times { proc {} } })
        make_procs
        Profiler.profile(frequency: 10_000) { Probe.tick_at_every_instruction { 3.times { make_procs } } }
      RUBY
      expect(profile.stats[:lost][:walk_fault]).to be_positive
      expect(samples_of(profile, leaf: "(stack lost)").size).to eq(profile.stats[:lost].values.sum)
      expect(samples_of(profile, under: "make_procs").size).to be > 500
    end

    [[], %w[--yjit --yjit-call-threshold=1]].each do |flags|
      it "survives calls, exceptions, fibers and sleeps #{flags.first}", :exhaustive, yjit: flags.any? do
        profile = profile_of(<<~RUBY, flags:, time_limit: 300)
          class Odd
            define_method(:defined) { |number, key: 1| [number].map { _1 + key } }
            def method_missing(name) = binding
          end
          def everything = [
            proc { Odd.new.defined(1, key: 2) }, proc { Odd.new.unknown }, proc { raise "caught" rescue nil },
            proc { catch(:out) { throw :out } }, proc { sleep 0.001 },
            proc { Profiler.with_labels(step: 1) { Fiber.new { Fiber.yield }.tap(&:resume).resume } }
          ]
          # Each is run first, so that the steps are through its code and not through the compiler's.
          first, *others = everything.map do |work|
            Profiler.profile(frequency: 10_000) { 3.times(&work); Probe.tick_at_every_instruction(&work); GC.start }
          end
          first.merge(others)
        RUBY
        expect(samples_of(profile, under: "everything").size).to be > 5000
      end
    end
  end

  it "survives Procs made in a tight loop, which crashes a bare rb_profile_frames", :exhaustive do
    profile = profile_of(<<~RUBY)
      code = RubyVM::InstructionSequence.compile("class Body; 1.times { 1.times { proc {} } }; end")
      Profiler.profile(frequency: 10_000) { finish = cpu_now + 2; 1000.times { code.eval } while cpu_now < finish }
    RUBY
    expect(profile.total(:cpu)).to be > 1.9e9
  end

  {
    "GC.compact" => "GC.compact",
    "auto-compaction" => "auto_compact; GC.start(immediate_sweep: false); 100_000.times { +'' }",
    "GC.stress" => "GC.stress = true; 3.times { +'' }; GC.stress = false"
  }.each do |name, collect|
    it "survives #{name} beside threads that are off the GVL, and keeps names right",
       exhaustive: name != "GC.compact" do
      profile = profile_of(<<~RUBY)
        Profiler.profile(frequency: 10_000) do
          Thread.new { loop { Probe.spin_without_gvl(2); sleep 0.001 } }
          40.times do |round|
            holes = Array.new(5000) { |index| index.even? ? +"" : nil }
            eval("Class.new { def fresh = (burn(0.002); #{collect}) }.new.fresh")
            holes.clear
          end
        end
      RUBY
      expect(seconds_of(profile, :cpu, under: "#<Class>#fresh", state: "gc")).to be_positive
      callers = samples_of(profile, leaf: "Work#count_to").map { |sample| sample.frames[1, 2].map(&:name) }
      expect(callers.uniq).to eq([["Work#burn", "#<Class>#fresh"]])
    end
  end

  it "keeps removed methods that have grown old, through minor and major collections" do
    profile = profile_of(<<~RUBY)
      Profiler.profile do
        methods = Array.new(20) { |index| eval("Class.new { def aged\#{index} = burn(0.01) }.new").method("aged\#{index}") }
        methods.each(&:call)
        collect_until = ->(count) { Array.new(1000) { +"" } until GC.count >= count }
        collect_until.call(GC.count + 5)
        GC.verify_internal_consistency
        methods.clear
        # A collection that is asked for would have the frames named, and so let go.
        majors = GC.stat(:major_gc_count)
        GC.stress = true
        3.times { +"" }
        GC.stress = false
        raise "no major collection" if GC.stat(:major_gc_count) == majors
        collect_until.call(GC.count + 2)
      end
    RUBY
    expect(profile.top(limit: nil).map(&:name).grep(/#aged\d+\z/).size).to be >= 18
    expect(seconds_of(profile, :cpu, under: "(stack lost)")).to be < 0.02
  end

  it "does not read a Thread whose page a compaction has hidden", :linux do
    profile = profile_of("Profiler.profile { Probe.hide_while_working(Thread.current) }")
    expect(profile.total(:samples)).to be > 5
  end

  it "leaves SystemStackError working, in threads and fibers too" do
    caught = answer_of(<<~RUBY)
      def endless = endless
      def overflow = 30.times.count { begin; endless; rescue SystemStackError; true; end }
      answer Profiler.profile(frequency: 10_000) { [overflow, Thread.new { overflow }.value, Fiber.new { overflow }.resume] }.value
    RUBY
    expect(caught).to eq([30, 30, 30])
  end

  it "leaves SystemStackError working when C code exhausts the machine stack" do
    caught = answer_of(<<~RUBY)
      GC.disable # Ruby itself crashes if a collection starts while it raises this error.
      overflow = -> { 40.times.count { begin; Probe.overflow_machine_stack; rescue SystemStackError; true; end } }
      answer Profiler.profile(frequency: 10_000) { Thread.new(&overflow.method(:call)).value }.value
    RUBY
    expect(caught).to eq(40)
  end

  it "goes on sampling after C code has exhausted the machine stack" do
    profile = profile_of(<<~RUBY)
      Profiler.profile { begin; Probe.overflow_machine_stack; rescue SystemStackError; first_job(0.2); end }
    RUBY
    expect(samples_of(profile, under: "first_job").size).to be > 20
  end

  it "lets Ruby report a real crash, to the end" do
    outcome = run_ruby("Profiler.profile(frequency: 10_000) { burn(0.02); Probe.crash }", rlimit_core: 0)
    expect(outcome.err).to include("[BUG] Segmentation fault at 0x0000000000000008", "Process memory map")
    expect(outcome.status).to be_signaled
  end

  it "samples at interrupt checks once a library has taken SIGSEGV", :linux do
    profile = profile_of(<<~RUBY)
      code = RubyVM::InstructionSequence.compile("class Body; 1.times { 1.times { proc {} } }; end")
      Profiler.profile(frequency: 10_000) { Probe.take_segv; first_job(0.4); 100_000.times { code.eval } }
    RUBY
    expect(seconds_of(profile, :cpu, under: "first_job")).to be_within(0.08).of(0.4)
    expect(profile.stats[:notes]).to include(/SIGSEGV/)
  end
end

# frozen_string_literal: true

RSpec.describe "Ruby's other features under the sampler" do
  it "survives Ractors, and says that they are not covered" do
    profile = profile_of(<<~RUBY)
      wait = ->(ractor) { ractor.respond_to?(:value) ? ractor.value : ractor.take }
      Profiler.profile(frequency: 10_000) do
        20.times { wait.call(Ractor.new { Profiler.with_labels(a: 1) { Profiler.span("x") { 50_000.times { +"" } } } }); GC.start }
        other = Ractor.new { 2_000_000.times { +"" } }
        first_job(0.3)
        wait.call(other)
        $alive = Ractor.new { Ractor.receive }
      end
    RUBY
    expect(seconds_of(profile, :cpu, under: "first_job")).to be_within(0.1).of(0.3)
    expect(seconds_of(profile, :cpu, thread_name: "(other threads)")).to be_positive
    expect(profile.stats[:notes]).to include(/Ractors were running/)
  end

  it "survives RUBY_MN_THREADS, and says that only the main thread is covered" do
    skip "M:N threads came with Ruby 3.3" if RUBY_VERSION < "3.3"

    profile = profile_of(<<~RUBY, env: { "RUBY_MN_THREADS" => "1" })
      Profiler.profile(frequency: 10_000) do
        threads = Array.new(8) { Thread.new { 20.times { count_to(200_000); sleep 0.001 }; Profiler.profile { nil } } }
        first_job(0.2)
        threads.each(&:join)
      end
    RUBY
    expect(seconds_of(profile, :cpu, under: "first_job")).to be_within(0.05).of(0.2)
    expect(profile.stats[:notes]).to include(/only the main thread/)
  end

  { "from the start" => [%w[--yjit --yjit-stats=quiet], ""], "later" => [[], "RubyVM::YJIT.enable(stats: :quiet)"] }
    .each do |name, (flags, enable)|
    it "keeps a hot loop compiled with YJIT on #{name}", :linux, :exhaustive, :yjit do
      skip "YJIT counts its exits from Ruby 3.3" if RUBY_VERSION < "3.3"

      exits, samples = answer_of(<<~RUBY, flags:)
        def hot(count) = (index = 0; (index += 1; [index] if index % 64 == 0; Array.new(3) if index % 256 == 0) while index < count)
        # Finalizing the garbage from boot would interrupt the loop too.
        2.times { GC.start }
        recording = Profiler.start
        #{enable}
        200.times { hot(1000) }
        exits = -> { RubyVM::YJIT.runtime_stats.sum { |key, count| key.end_with?("_interrupted") ? count : 0 } }
        exits.call
        GC.start
        before = exits.call
        hot(150_000_000)
        answer [exits.call - before, samples_of(recording.stop, under: "hot").size]
      RUBY
      expect(exits).to eq(0)
      expect(samples).to be > 20
    end
  end

  it "keeps the code that early YJIT has compiled", :yjit do
    skip "only Ruby 3.1 drops its code when a hook is added" unless RUBY_VERSION < "3.2"

    blocks = answer_of(<<~RUBY, flags: ["--yjit"])
      def hot = count_to(10)
      100.times { hot }
      Profiler.profile { hot }
      answer RubyVM::YJIT.blocks_for(RubyVM::InstructionSequence.of(method(:hot))).size
    RUBY
    expect(blocks).to be_positive
  end

  it "samples a subclass of Thread whose name and status are its own" do
    worker = Class.new(Thread) { %i[name status].each { |name| define_method(name) { raise "not for profilers" } } }
    thread = asleep(worker.new { descend(1) { sleep } })
    profile = Profiler.profile { worker.new { first_job(0.05) }.join }
    thread.kill.join
    expect(%w[descend first_job].map { |job| samples_of(profile, under: job) }).to all(be_any)
  end

  it "takes the timer from a killed thread before Ruby frees its signal stack", :linux do
    skip "this kernel does not list timers" unless File.exist?("/proc/self/timers")

    left = answer_of(<<~'RUBY')
      Profiler.start
      thread = asleep(Thread.new { sleep })
      timers = -> { File.read("/proc/self/timers").scan(/tid\.(\d+)/).flatten.map(&:to_i) }
      tid = thread.native_thread_id
      raise "it had no timer" unless timers.call.include?(tid)
      thread.kill.join
      # Ruby frees the stack when the native thread ends.
      eventually { !timers.call.include?(tid) || !File.exist?("/proc/self/task/#{tid}") }
      answer timers.call & [tid]
    RUBY
    expect(left).to be_empty
  end

  it "names methods that have been removed and collected, and does not keep them alive" do
    alive, names = answer_of(<<~'RUBY')
      recording = Profiler.start(frequency: 10_000)
      classes = ObjectSpace::WeakMap.new
      Thread.new do
        50.times do |index|
          temporary = Class.new { class_eval("def work_#{index} = burn(0.01)") }
          classes[temporary] = true
          temporary.new.send("work_#{index}")
        end
      end.join
      5.times { GC.start; Thread.new {}.join }
      alive = classes.keys.size
      50.times { |index| Class.new { class_eval("def decoy_#{index} = 1") } }
      answer [alive, recording.stop.top(limit: nil).map(&:name).grep(/work_|decoy/)]
    RUBY
    expect(alive).to be < 5
    expect(names.size).to be > 40
    expect(names).to all(match(/\A#<Class>#work_\d+\z/))
  end

  it "can be dumped by ObjectSpace while it runs" do
    size = answer_of(<<~RUBY)
      require "objspace"
      answer(Profiler.profile do
        burn(0.05)
        ObjectSpace.dump_all(output: File.open(File::NULL, "w"))
        ObjectSpace.reachable_objects_from_root.size
      end.value)
    RUBY
    expect(size).to be_positive
  end

  it "leaves Ruby's deadlock detection working" do
    outcome = run_ruby("Profiler.profile { Queue.new.pop }", time_limit: 20)
    expect(outcome.err).to include("No live threads left")
  end
end

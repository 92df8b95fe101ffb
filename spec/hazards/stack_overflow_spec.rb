# frozen_string_literal: true

require_relative "../support/tracing"

# Each round uses up the machine's stack from a slightly different depth, so that the end falls in different code.
RSpec.describe "A program that overflows the machine's stack", :in_folder do
  def recursion = CExtension.build(File.join(ROOT, "spec/support/recursion.c"), "-O1")

  def overflows(setup, step, rounds: 24, place: "Fiber.new { overflow.call }.resume")
    answer_of(<<~RUBY, time_limit: 60)
      require "#{recursion}"
      def recurse = (#{step}; Recursion.deeper(1500) { recurse })
      #{setup}
      count = 0
      #{rounds}.times do |round|
        overflow = -> { Recursion.deeper(round * 48) { recurse } }
        #{place}
      rescue SystemStackError
        count += 1
        GC.start
      end
      answer [count, Profiler.profile { burn(0.05) }.total(:samples).positive?, Thread.current[:stackprof_rs_labels]]
    RUBY
  end

  slow_watch = "class Job; def work = 1; end; $watch = Profiler.watch('Job#work', slower_than: 0) { nil }"
  { "a watched method" => [slow_watch, "Job.new.work"],
    "a watched block" => ["$watch = Profiler.watch(slower_than: 0, counters: true) { nil }",
                          "$watch.measure('a') { 1 }"],
    "labels and spans" => ["Profiler.start", "Profiler.with_labels(a: 1) { Profiler.span('b') { 1 } }"],
    "a wait" => ["Profiler.start(frequency: 10_000)", "Recursion.without_gvl"],
    "a switch of fibers" => ["#{slow_watch}; $other = Fiber.new { loop { $watch.measure('a') { Fiber.yield } } }",
                             "$other.alive? && $other.resume"],
    "a snapshot" => ["$recording = Profiler.start(frequency: 1)", "$recording.snapshot.to_pprof"],
    "a profile" => ["", "Profiler.profile { 1 }"],
    "a collector" => ["", "Profiler.collector { 1 }"],
    "a job" => ["$jobs = Profiler::JobMiddleware.new", "$jobs.measure('a') { 1 }"] }.each do |name, (setup, step)|
    it "gets SystemStackError in #{name}, and goes on" do
      expect(overflows(setup, step, rounds: 8)).to eq([8, true, nil])
    end

    it "does in #{name} from many depths, also in a thread", :exhaustive do
      expect(overflows(setup, step)).to eq([24, true, nil])
      thread = "Thread.new { Thread.current.report_on_exception = false; overflow.call }.join"
      expect(overflows(setup, step, rounds: 6, place: thread)).to eq([6, true, nil]) unless name.include?("fibers")
    end
  end

  { "Ruby's" => "at_the_end(&block)",
    "the machine's" => "Recursion.deeper(700) { at_the_end(&block) }" }.each do |stack, deeper|
    # Tries the block at the very end of the stack, and then with one more frame of room each time.
    at_the_end = <<~RUBY
      def at_the_end(&block)
        #{deeper}
      rescue SystemStackError
        yield
      end
      GC.disable
    RUBY

    it "leaves no recording running, wherever in the gem #{stack} stack ends", :linux do
      expect(answer_of(<<~RUBY, time_limit: 60)).to eq([0] * 4)
        require "#{recursion}"
        #{at_the_end}
        # Before 3.3, Ruby has a timer of its own.
        RUBYS = File.read("/proc/self/timers").scan(/^ID:/).size
        def timers = File.read("/proc/self/timers").scan(/^ID:/).size - RUBYS
        recorder = Profiler::StackRecorder.new
        ways = [-> { at_the_end { Profiler.profile { 1 } } }, -> { at_the_end { recorder.record { 1 } } },
                -> { at_the_end { Profiler.start }.stop }, -> { at_the_end { Profiler.watch { nil } }.stop }]
        answer(ways.map { |way| Fiber.new(&way).resume && 100.times.find { timers.zero? || !sleep(0.05) } && timers })
      RUBY
    end

    it "leaves no fault injected, wherever in the gem #{stack} stack ends", :ptrace do
      expect(answer_of(<<~RUBY, time_limit: 60)).to eq(2)
        require "#{recursion}"
        #{at_the_end}
        injector = Profiler.injector.inject(:openat, :error, "ENOSPC", path: "*.full")
        Fiber.new { at_the_end { injector.run { 1 } } }.resume
        answer File.write("disk.full", "no")
      RUBY
    end
  end

  # With less than these, Ruby itself overflows while it holds its scheduler's lock.
  it "can give up the GVL in C code, where Ruby makes no check, with about a kilobyte of stack left" do
    expect(answer_of(<<~RUBY, time_limit: 60)).to be_positive
      require "#{recursion}"
      def bottom(address) = File.foreach("/proc/self/maps").map { _1[/\\A\\h+/].hex }.select { _1 <= address }.max
      profile = Profiler.profile(frequency: 10_000) do
        20.times { Recursion.without_gvl }
        (1024..4096).step(64) do |left|
          Fiber.new { Recursion.without_gvl_at(bottom(Recursion.stack_pointer) + left) }.resume
        rescue SystemStackError
          GC.start
        end
      end
      answer profile.total(:samples)
    RUBY
  end

  it "gets it in the tracer", :ptrace, :exhaustive do
    expect(overflows("", "Profiler.tracer { 1 }", rounds: 4)).to eq([4, true, nil])
  end
end

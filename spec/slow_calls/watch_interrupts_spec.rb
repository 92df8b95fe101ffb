# frozen_string_literal: true

RSpec.describe "A watch that another thread interrupts" do
  # Runs the action once for each line of ours that it reaches, with an exception or a kill arriving at that line.
  # Gives the number of lines, and each distinct pair of how often the interrupt arrived and what `check` then gave.
  def interrupted(setup:, action:, check:, kill: false)
    answer_of(<<~RUBY)
      Interrupted = Class.new(StandardError)
      CAPTURES = []
      class Parent; def run(value = 1) = value; end
      class Job < Parent; def work(*all) = all; end
      def captured = CAPTURES.clear.then { yield }.then { CAPTURES.map(&:name) }
      def traces = [Parent, Job].flat_map { _1.private_instance_methods(false) } +
                   [Job.instance_method(:work), Job.instance_method(:run)].map { _1.source_location[0] }.grep_v("-e")
      def watch(*patterns) = Profiler.watch(*patterns, slower_than: 0) { CAPTURES << _1 }
      outcomes = []
      line = 0
      loop do
        #{setup}
        seen = {}
        arrived = 0
        line += 1
        outcome = Thread.new do
          tracer = TracePoint.new(:line) do |point|
            place = [point.path, point.lineno]
            next if seen.key?(place) || !point.path.include?("/stackprof_rs/slow_calls/watch/")
            next unless seen.update(place => true).size == line

            #{kill} ? Thread.new(Thread.current, &:kill).join : Thread.current.raise(Interrupted)
          end
          begin
            tracer.enable(target_thread: Thread.current) { #{action} }
          rescue Interrupted
            arrived += 1
          end
          [arrived, (#{check})]
        end.value
        break if seen.size < line

        outcomes << (outcome || [:killed, (#{check})])
      end
      answer [line, outcomes.uniq]
    RUBY
  end

  it "leaves no call open" do
    lines, outcomes = interrupted(setup: "@watch ||= watch('Job#run', 'Job#work')", action: "Job.new.run; Job.new.work",
                                  check: "captured { Job.new.run }")
    expect([lines, outcomes]).to match([be > 15, [[1, ["Job#run"]]]])
  end

  { "redefines a method" => "Job.class_eval { def work(*all) = all }",
    "makes an alias" => "Job.alias_method(:copy, :work)", "includes a module" => "Job.include(Module.new)",
    "copies a class" => "Job.dup", "marks a method" => "Job.send(:ruby2_keywords, :work)" }.each do |what, action|
    { "an error" => false, "a kill" => true }.each do |interrupt, kill|
      tags = { exhaustive: kill || what != "makes an alias" }
      it "leaves no method half wrapped when #{interrupt} arrives as the program #{what}", **tags do
        check = "Job.class_eval { def work(*all) = all }; [captured { Job.new.work }, @watch.stop && traces]"
        lines, outcomes = interrupted(setup: "@watch = watch('Job#work', 'Job#run')", action:, check:, kill:)
        expect([lines, outcomes]).to match([be > 20, [[kill ? :killed : 1, [["Job#work"], []]]]])
      end
    end
  end

  it "wraps and restores the methods that several threads define at once" do
    expect(answer_of(<<~RUBY)).to eq([[*0...8].flat_map { [_1] * 10 }, 80, []])
      class Job; def work_0_0 = 0; end
      names = []
      watch = Profiler.watch("Job#*", slower_than: 0) { names << _1.name }
      Array.new(8) do |number|
        Thread.new do
          TracePoint.new(:line) { Thread.pass if rand < 0.05 }.enable(target_thread: Thread.current) do
            10.times { |index| Job.define_method(:"work_\#{number}_\#{index}") { number } }
          end
        end
      end.each(&:join)
      results = Job.instance_methods(false).sort.map { Job.new.send(_1) }
      watch.stop
      answer [results, names.uniq.size, Job.private_instance_methods(false)]
    RUBY
  end

  it "follows definitions in a trap handler" do
    expect(answer_of(<<~RUBY)).to eq(["Job#work"])
      class Job; def work_0_0 = 0; end
      names = []
      Profiler.watch("Job#*", slower_than: 0) { names << _1.name }
      trap("USR1") { Job.define_method(:work) { 1 } }
      Process.kill("USR1", Process.pid)
      Thread.pass until Job.method_defined?(:work)
      answer Job.new.work && names
    RUBY
  end
end

# frozen_string_literal: true

require_relative "../support/listening"

RSpec.describe "stackprof-rs dump", :in_folder do
  include Listening

  def app_line(name, line) = include(name:, file: "app.rb", line:, origin: "app")

  it "shows blocked threads with their whole names, their lines and their waits, and folds the idle ones" do
    while_running(<<~RUBY) do |pid|
      class Shop
        def self.wait(lock) = lock.lock
      end
      lock = Mutex.new.lock
      asleep(named_thread("a name that the kernel would cut") { Shop.wait(lock) })
      3.times { |id| asleep(named_thread("idler \#{id}") { Queue.new.pop }) }
      sleep 1.2
      ready
      sleep
    RUBY
      threads = threads_of(pid)
      expect(threads.values).to all(include(state: "blocked", holds_gvl: false, request: nil))
      waiter = threads["a name that the kernel would cut"]
      expect(waiter[:frames].first(2)).to match([include(name: "Thread::Mutex#lock"), app_line("Shop.wait", 3)])
      expect(waiter[:seconds]).to be > 0.1
      expect(printed("dump", pid))
        .to include("5 threads, 0 in flight. No thread holds the GVL", "3 threads (idler 0, idler 1, idler 2): blocked")
        .and match(/^    (<internal:\S+ in )?Thread::Mutex#lock\n  > app.rb:3 in Shop.wait/)
    end
  end

  it "says who has the GVL, who waits for it, and who runs without it" do
    while_running(<<~RUBY) do |pid|
      def spin = (nil until $done)
      asleep(named_thread("native") { Probe.spin_without_gvl(100_000) })
      2.times { |id| named_thread("spinner \#{id}") { spin } }
      ready
      sleep
    RUBY
      states = -> { threads_of(pid).except("main").values.map { _1.values_at(:state, :holds_gvl) } }
      expected = [["gvl_wait", false], ["native", false], ["running", true]]
      expect(eventually { states.call.sort_by(&:first) == expected }).to be(true)
      text = /spinner \d holds the GVL.*running Ruby.*> app.rb(:2)? in Object#spin/m
      expect(eventually { printed("dump", pid)[text] }).to be_a(String)
    end
  end

  { "sleeps" => ["block_with_gvl(1000)", "blocked", /nanosleep/],
    "spins" => ["spin_with_gvl(1_000_000)", "running", /spin/] }.each do |verb, (call, state, native)|
    it "shows the Ruby line and the native frames of a C call that #{verb} with the GVL for ever" do
      while_running("asleep(named_thread('other') { sleep })\ndef stuck = Probe.#{call}\nready\nstuck") do |pid|
        eventually { printed("dump", pid).include?("Object#stuck") }
        main = threads_of(pid)["main"]
        expect(main).to include(state:, holds_gvl: true)
        below, ruby = main[:frames].partition { _1[:is_below_ruby] }
        expect(below.map { _1[:name] }).to include(native)
        expect(ruby.first(2)).to match([include(name: "Probe.#{call[/\w+/]}"), app_line("Object#stuck", 3)])
        expect(threads_of(pid)["other"][:frames].first).to include(name: "Kernel#sleep")
      end
    end
  end

  it "fails no system call of the program's, and survives compaction and threads that come and go" do
    outcome = while_running(<<~RUBY) do |pid|
      auto_compact
      Thread.new { loop { Thread.new { Array.new(20_000) { eval("-> { 1 }") if _1 < 50 } && sleep(0.001) }.kill } }
      Thread.new { loop { GC.start && nil || sleep(0.02) } }
      ready
      answer((0..).lazy.take_while { !File.exist?("done") }.sum { Probe.interruptions(200, _1.even?) })
    RUBY
      answers = Array.new(100) { ask(pid, %({"version":1,"command":"threads"}\n)) }
      expect(answers).to all(include('"name":"main"'))
      File.write("done", "")
      eventually { sockets_of(pid).empty? }
    end
    expect([outcome.value, outcome.err]).to eq([0, ""])
  end

  it "keeps a thread's name from working the terminal" do
    while_running('asleep(named_thread("\e[2Jname") { sleep }); ready; sleep') do |pid|
      expect(printed("dump", pid)).to include("name").and(satisfy { !_1.include?("\e") })
    end
  end

  it "says how to make a process listen, and that a pid is no process" do
    while_running("ready; sleep", listen: "") do |pid|
      outcome = stackprof_rs("dump", pid.to_s)
      expect([outcome.status.exitstatus, outcome.err]).to match([1, %r{not listening.*require "stackprof_rs/listen"}])
    end
    expect(stackprof_rs("dump", "99999999").err).to include("there is no process")
    expect(stackprof_rs("dump", "puma").status.exitstatus).to eq(2)
  end
end

# frozen_string_literal: true

require_relative "../support/diagnosing"

RSpec.describe "Blame", :in_folder do
  include Diagnosing

  hog = <<~RUBY
    def crunch
      count = 0; count += 1 until $done
    end
    named_thread("idler") { sleep }
    named_thread("cruncher") { crunch }
    sleep 0.01
  RUBY

  { "a watch" => "watched", "a profile of all threads" => "Profiler.profile" }.each do |name, recording|
    it "in #{name} names the thread that held the GVL and its line, and not the line that waited" do
      findings = findings_of(diagnosed("#{hog}#{recording} { 8.times { sleep 0.001 }; $done = true }"))
      wait = findings.find { _1.kind == :gvl_wait }
      expect(wait).to have_attributes(seconds: be > 0.4, **line_with("until $done"))
      expect(wait.culprit).to have_attributes(name: "cruncher", seconds: be_between(0.1, wait.seconds * 1.01),
                                              **line_with("until $done"))
      expect(wait.summary.include?("probably")).to be(!Profiler.capabilities[:gvl])
      expect(findings.select { _1.kind == :sleep }.sum(&:seconds)).to be < wait.seconds / 2
    end

    it "in #{name} does not take a short sleep beside a busy thread for a wait for the GVL" do
      skip "this Ruby does not report waits for the GVL" unless Profiler.capabilities[:gvl]
      findings = findings_of(diagnosed(<<~RUBY))
        #{recording} do
          finish = wall_now + 0.07
          Thread.new { nil while wall_now < finish }
          sleep 0.09
          sleep 0.02
        end
      RUBY
      expect(findings.map(&:summary).grep(/probably waiting to run/)).to be_empty
    end

    it "in #{name} guesses a Mutex's holder, and passes over a thread that has another" do
      wait = findings_of(diagnosed(<<~RUBY)).find { _1.kind == :lock_wait }
        lock, other = Mutex.new, Mutex.new
        asleep(named_thread("bystander") { other.synchronize { sleep 5 } })
        asleep(named_thread("refresher") { lock.synchronize { sleep 0.8 } })
        #{recording} { lock.synchronize { 1 } }
      RUBY
      expect(wait).to have_attributes(summary: /a Mutex at app.rb:4.*probably held by refresher/, seconds: be > 0.3)
      expect(wait.culprit).to have_attributes(name: "refresher", **line_with("sleep 0.8"))
    end
  end

  it "leaves a real wait to its own line, however busy other threads are meanwhile" do
    findings = findings_of(diagnosed("#{hog}watched { sleep 1.2; $done = true }"))
    expect(findings.first).to have_attributes(kind: :sleep, seconds: be_within(0.15).of(1.2), culprit: nil)
  end

  it "names nobody for a lock whose holder it cannot see" do
    wait = findings_of(diagnosed(<<~RUBY)).first
      File.open("lock", "w").then { |file| file.flock(File::LOCK_EX) && fork { sleep(0.6) && exit! } && file.close }
      named_thread("bystander") { loop { sleep 0.05 } }
      eval("Thread.new { Mutex.new.synchronize { sleep 0.3 } }", binding, "other.rb")
      watched { File.open("lock").flock(File::LOCK_EX) }
    RUBY
    expect(wait).to have_attributes(kind: :lock_wait, summary: /a file's lock/, culprit: nil)
  end

  describe "under a fiber scheduler" do
    def findings_beside(rival, nap:) = findings_of(diagnosed(<<~RUBY))
      require "#{ROOT}/spec/support/small_scheduler"
      def spin(seconds) = (wall_now + seconds).then { |finish| nil while Process.clock_gettime(1) < finish }
      capture = nil
      Fiber.set_scheduler(SmallScheduler.new)
      Fiber.schedule { capture = watched { sleep #{nap} } }
      Fiber.schedule { #{rival} }
      Fiber.set_scheduler(nil)
      capture
    RUBY

    it "names the line of the fiber that did not yield" do
      findings = findings_beside("spin(0.8)", nap: 0.01)
      expect(findings.first).to have_attributes(kind: :gvl_wait, summary: /another fiber did not yield/,
                                                seconds: be > 0.5, **line_with("def spin"))
    end

    it "blames no fiber that worked while this one had nothing to do" do
      findings = findings_beside("spin(0.3); 30.times { spin(0.005); sleep 0.02 }", nap: 0.9)
      expect(findings).to match([have_attributes(kind: :sleep, **line_with("capture = watched"))])
    end
  end
end

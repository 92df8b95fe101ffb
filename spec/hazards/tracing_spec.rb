# frozen_string_literal: true

require_relative "../support/tracing"

RSpec.describe "Tracing and its host", :linux, :ptrace do
  helper = 'File.read("/proc/thread-self/status")[/TracerPid:\s+(\d+)/, 1].to_i'
  attempt = <<~RUBY
    ran = false
    calls = [-> { Profiler.tracer { ran = true } }, -> { Profiler.injector.run { ran = true } },
             -> { Profiler.profile(syscalls: true) { ran = true } }]
    errors = calls.map { |call| call.call rescue "\#{$!.class}: \#{$!.message}" }.uniq
    outcome = [*errors, ran, Profiler.capabilities[:syscalls], kernel_resources[:samplers]]
  RUBY

  def ended?(pid)
    File.read("/proc/#{pid}/stat").match?(/\) [ZX] /)
  rescue SystemCallError
    true
  end

  it "says why before the block runs, where a sandbox denies ptrace" do
    outcome = answer_of("require '#{ROOT}/spec/support/seccomp'; Seccomp.deny(:ptrace)\n#{attempt}answer outcome")
    expect(outcome).to match([/PermissionError: .*ptrace is denied.*seccomp/, false, false, be <= 1])
  end

  it "names the tracer that is there first" do
    outcome = answer_of("Profiler.tracer { Process.wait(fork { #{attempt}answer outcome }) }")
    expect(outcome).to match([/PermissionError: .*process \d+ \(stackprof_trace\) already traces/, false, false,
                              be <= 1])
  end

  it "works without root, but not straight after a change of user" do
    skip "only root can change its user" unless Process.uid.zero?

    refused, errno = Marshal.load(run_ruby(<<~RUBY).out.unpack1("m")) # rubocop:disable Security/MarshalLoad
      require "#{ROOT}/spec/support/seccomp"
      Profiler.tracer { Process::Sys.setuid(65534) }
      refused = (Profiler.tracer {} rescue $!.message)
      Seccomp.prctl(4, 1) # PR_SET_DUMPABLE
      injector = Profiler.injector.inject(:openat, :error, "ENOSPC", path: "/dev/null")
      call = Profiler.tracer(only: :openat) { injector.run { File.read("/dev/null") rescue nil } }[0]
      print [Marshal.dump([refused, [call.errno, call.line]])].pack("m")
    RUBY
    expect([refused, errno]).to match([/not dumpable.*PR_SET_DUMPABLE/, ["ENOSPC", "-e:6"]])
  end

  it "lets the program go on if the helper is killed, says so, and can start again" do
    expect(answer_of(<<~RUBY)).to match([:finished, /helper process was killed/, /helper process was killed/, 1])
      held = nil
      injector = Profiler.injector.inject(:openat, :delay_enter, "1000s", path: "/dev/null")
      error = (injector.run do
        held = Thread.new { File.read("/dev/null") && :finished }
        sleep 0.001 until injector.hits == [1]
        Process.kill("KILL", #{helper})
        held.join
      end rescue $!.message)
      note = Profiler.profile(syscalls: true) { Process.kill("KILL", #{helper}) }.stats[:notes].last
      answer [held.value, error, note, Profiler.tracer(only: :getppid) { Process.ppid }.size]
    RUBY
  end

  ['Process.kill("KILL", $$)', "exit!", 'exec("/bin/true")', "exit"].each do |ending|
    it "takes the helper along on #{ending}, and leaves children running" do
      outcome = run_ruby("Profiler.tracer { $stdout.syswrite [#{helper}, spawn('sleep', '60')].join(' '); #{ending} }")
      helper_pid, child = outcome.out.split.map { Integer(_1) }
      eventually { ended?(helper_pid) && File.read("/proc/#{child}/status").match?(/^State:\s+S.*^TracerPid:\s+0$/m) }
      expect(outcome.err).to be_empty
    ensure
      Process.kill("KILL", child) if child
    end
  end

  it "hides the helper from waitall, keeps no pipe open, and works in a trap and after a fork" do
    expect(answer_of(<<~RUBY)).to eq([[], "", 1, [true, true]])
      reader, writer = IO.pipe
      seen = Profiler.tracer { [Process.waitall, writer.close || reader.read] }.value
      trace = nil
      trap("USR1") { trace = Profiler.tracer(only: :getppid) { Process.ppid } }
      Process.kill("USR1", $$)
      sleep 0.01 until trace
      inside = Profiler.tracer { fork }
      exit!(inside.empty?) unless inside.value
      recording = Profiler.start(syscalls: true)
      fork { exit!(recording.stop.stats[:notes].any?(/fork/)) }
      answer [*seen, trace.size, Process.waitall.map { _2.success? }]
    RUBY
  end

  it "keeps a stopped child stopped until it is continued" do
    expect(answer_of(<<~RUBY)).to eq([true, nil, 3])
      answer(Profiler.tracer do
        pid = spawn("/bin/sh", "-c", "kill -STOP $$; exit 3")
        seen = [Process.wait2(pid, Process::WUNTRACED).last.stopped?, sleep(0.05) && Process.wait(pid, Process::WNOHANG)]
        Process.kill("CONT", pid)
        [*seen, Process.wait2(pid).last.exitstatus]
      end.value)
    RUBY
  end

  it "names frames rightly while another thread compacts, and after their methods are gone" do
    expect(answer_of(<<~'RUBY')).to eq([200, []])
      compactor = Thread.new { loop { GC.compact; sleep 0.005 } }
      trace = Profiler.tracer(only: "%file") do
        200.times do |n|
          # A short path would be in Ruby's heap, whose pages are unreadable while it compacts.
          owner = Class.new { class_eval("def m#{n} = File.exist?('#{n}#{"/." * 400}')", "file#{n}.rb") }
          owner.new.send("m#{n}")
          sleep 0.001 if n % 20 == 0
        end
        GC.start
      end
      compactor.kill.join
      wrong = trace.reject { |call| call.backtrace[1]&.match?(/\Afile#{n = call.args[/"(\d+)/, 1]}.rb:1:in .m#{n}'/) }
      answer [trace.size, wrong.map(&:backtrace)]
    RUBY
  end

  it "has the backtrace of a call whose frames another thread is moving" do
    expect(answer_of(<<~'RUBY')).to match([be >= 2000, 0, 1])
      # Ruby 3.1 itself can crash when it opens a file during a compaction.
      FILES = [File.open("/dev/zero"), File.open(File::NULL, "w")]
      compactor = Thread.new { loop { GC.compact; Thread.pass } }
      trace = Profiler.tracer(only: :read) do
        # New methods are the ones that move, and copy_stream makes all of its calls without the GVL.
        20.times { Class.new { class_eval("def call = IO.copy_stream(*FILES, 2 << 20)") }.new.call }
      end
      compactor.kill.join
      answer [trace.size, trace.count { _1.backtrace.empty? }, trace.map(&:backtrace).uniq.size]
    RUBY
  end

  it "survives Ractors, deep stacks and a thread that is killed in its block" do
    expect(answer_of(<<~RUBY)).to match([include(/-e:1:/), be > 4000, 0])
      in_ractor = Profiler.tracer(only: :getppid, threads: :all) { Ractor.new { Process.ppid }.then { _1.respond_to?(:value) ? _1.value : _1.take } }
      deep = Profiler.tracer(only: :getppid) { descend(4000) { Process.ppid } }
      inside = Queue.new
      Thread.new { Profiler.tracer(threads: :all) { inside.push(1) && sleep } }.tap { inside.pop }.kill.join
      answer [in_ractor[0].backtrace, deep[0].backtrace.size, #{helper}]
    RUBY
  end

  it "does not teach a collector the overhead of being traced" do
    expect(answer_of(<<~RUBY)).to be >= 1
      Profiler.tracer { Profiler.collector {} }
      answer Profiler.collector { sleep 0.001 }.context_switches
    RUBY
  end

  it "has lines under YJIT", :yjit do
    expect(answer_of(<<~RUBY, flags: ["--yjit"])).to eq("-e:1" => 500)
      def look = Process.ppid
      answer Profiler.tracer(only: :getppid) { 500.times { look } }.map(&:line).tally
    RUBY
  end

  it "leaks nothing over many rounds beside busy threads and the sampler" do
    expect(answer_of(<<~RUBY)).to match([0, be < 60, []])
      Profiler.start(frequency: 200)
      2.times { Thread.new { loop { File.exist?("x") && nil; sleep 0.0005 } } }
      measure = -> { GC.start; [kernel_resources[:descriptors], File.foreach("/proc/self/maps").count] }
      round = -> { Profiler.tracer(threads: :all) { Profiler.injector.inject(:getppid, :retval, 1).run { Process.ppid } } }
      20.times { round.call }
      before = measure.call
      150.times { round.call.value == 1 or raise }
      answer [*measure.call.zip(before).map { _1 - _2 }, Dir["/proc/self/task/*/children"].flat_map { File.read(_1).split rescue [] }]
    RUBY
  end
end

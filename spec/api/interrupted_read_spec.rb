# frozen_string_literal: true

require_relative "../support/crafted_pprof"

RSpec.describe "Interrupting long work on a profile", :in_folder, :untyped do
  # Uninterrupted, reading `endless` takes more than ten seconds of CPU time.
  before { { "endless" => 8000, "short" => 60 }.each { |name, size| File.binwrite(name, CraftedPprof.slow(size)) } }

  let(:helpers) { <<~RUBY }
    require "timeout"
    def cpu = Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID)
    def once_busy(began = cpu) = Thread.new { sleep 0.005 until cpu > began + 0.1; yield }
    # What ended the block, and whether that came before two seconds of work.
    def ending(began = cpu)
      yield
      [:finished, cpu - began < 2]
    rescue Exception => e
      [e.class.name, cpu - began < 2]
    end
  RUBY

  it "ends a read on Timeout, Thread#raise and Thread#kill, once" do
    expect(answer_of(<<~RUBY)).to eq([["Timeout::Error", true], ["IOError", true], [:finished, true], [:cleaned], 60])
      #{helpers}
      main = Thread.current
      steps = []
      timed_out = ending { Timeout.timeout(0.1) { Profiler::Profile.read("endless") } }
      raised = ending { once_busy { main.raise(IOError) } && Profiler::Profile.read("endless") }
      killed = ending do
        reader = Thread.new { begin; steps << Profiler::Profile.read("endless"); ensure; steps << :cleaned; end }
        once_busy { reader.kill.join }.join
      end
      answer [timed_out, raised, killed, steps, Profiler::Profile.read("short").total(:wall)]
    RUBY
  end

  it "ends a read on Ctrl-C, with or without other threads" do
    expect(answer_of(<<~RUBY)).to eq([["Interrupt", true]] * 2)
      #{helpers}
      trap("INT", "DEFAULT")
      read = -> { ending { spawn("sleep 0.2; kill -INT \#{Process.pid}") && Profiler::Profile.read("endless") } }
      answer [read.call, Thread.new { sleep } && read.call]
    RUBY
  end

  it "ends a writer" do
    File.binwrite("steady", CraftedPprof.then do |pprof|
      pprof.tables("f") + pprof.sample(1, 100_000) + pprof.extension(pprof.field(10, "\0\2\2" * 100_000))
    end)
    expect(answer_of(<<~RUBY)).to eq(["IOError", true])
      #{helpers}
      main = Thread.current
      profile = Profiler::Profile.read("steady")
      answer(ending { once_busy { main.raise(IOError) } && profile.to_tef })
    RUBY
  end

  it "finishes a read through wake-ups, traps that read, and children that end" do
    expect(answer_of(<<~RUBY)).to eq([60, [3]])
      require "stringio"
      main = Thread.current
      totals = []
      trap("USR1") { totals << Profiler::Profile.read(StringIO.new("a 3\n")).total(:samples) }
      Thread.new { loop { main.wakeup && Process.kill("USR1", Process.pid) && system("true") } }
      sleep 0.01 while totals.empty?
      answer [Profiler::Profile.read("short").total(:wall), totals.uniq]
    RUBY
  end

  it "keeps a masked interrupt until the mask is lifted" do
    expect(answer_of(<<~RUBY)).to eq([60, "IOError"])
      #{helpers}
      total = nil
      cause, = ending do
        Thread.handle_interrupt(IOError => :never) do
          Thread.current.raise(IOError)
          total = Profiler::Profile.read("short").total(:wall)
        end
      end
      answer [total, cause]
    RUBY
  end
end

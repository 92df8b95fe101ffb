# frozen_string_literal: true

require_relative "support/tracing"

RSpec.describe "stackprof_rs/cirron", :any_ruby, :in_folder, :ptrace do
  def cirron(script) = answer_of("require 'stackprof_rs/cirron'; require 'cirron'\n#{script}")

  it "collects into Cirron's Counter" do
    expect(cirron(<<~RUBY)).to match([/\ACounter\(time_enabled_ns: \w+, .* page_faults: \d+\)\z/, be > 10, 0, be > 10])
      Cirron.calculate_overhead
      counter = Cirron::collector { "x" * 50_000_000 }
      handle, filled = Cirron.start, Counter.new
      "x" * 50_000_000
      answer [counter.to_s, counter[:page_faults], Cirron.end(handle, filled), filled.page_faults]
    RUBY
  end

  it "traces every thread into an Array of events with Strings for fields" do
    kinds, fields, tid, events = cirron(<<~RUBY)
      queue = Queue.new
      thread = asleep(Thread.new { File.exist?(queue.pop) })
      tid = thread.native_thread_id
      trace = Cirron::tracer { queue.push("probe") && thread.join && system("/bin/true") }
      call = trace.find { |event| event.is_a?(Syscall) && event.args.include?("probe") }
      signal = TraceSignal.new(name: "SIGINT", details: "x", timestamp: "1.5", pid: "7")
      answer [[trace.class, call.to_s], %i[retval duration timestamp pid].map { call.send(_1) }, tid,
              JSON.parse(Cirron::to_tef([call, signal]))]
    RUBY
    expect(kinds).to match([Array, /stat.*\(.*"probe".*\) = -1 ENOENT .* <[\d.]+s>/])
    expect(fields).to match(["-1 ENOENT (No such file or directory)", /\A\d\.\d{6}\z/, /\A\d{10}\.\d{6}\z/, tid.to_s])
    expect(events).to match(
      [include("ph" => "X", "pid" => tid, "tid" => tid, "args" => include("retval" => fields[0])),
       include("name" => "Signal: SIGINT", "ph" => "i", "s" => "g", "ts" => 1_500_000, "args" => { "details" => "x" })]
    )
  end

  it "injects with strace's notation" do
    expect(cirron(<<~RUBY)).to match([%w[Errno::ENOSPC Errno::ENOSPC], be_between(0.02, 100), [true, false]])
      injector = Cirron.injector
      injector.inject("openat", "error", "ENOSPC")
      injector.inject("openat", "delay_enter", "20000", "2+2")
      injector.inject("getppid", "retval", "0:when=2")
      began = wall_now
      errors = injector.run { Array.new(2) { File.open("file", "w") rescue $!.class.name } }
      answer [errors, wall_now - began, injector.run { Array.new(2) { Process.ppid > 0 } }]
    RUBY
  end
end

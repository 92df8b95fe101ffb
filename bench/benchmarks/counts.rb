# frozen_string_literal: true

require "tmpdir"

# Counts, which unlike times do not drift with the machine.
module Counts
  REQUESTS = 1000
  ENV_OF_REQUEST = { "REQUEST_METHOD" => "GET", "SCRIPT_NAME" => "", "PATH_INFO" => "/users/42" }.freeze

  # A body that must be closed, as Rails' is.
  class Body
    def each = yield("ok")
    def close = nil
  end

  class << self
    def serve(app)
      body = app.call(ENV_OF_REQUEST).last
      body.each(&:itself)
      body.close if body.respond_to?(:close)
    end

    # Objects and method calls for each request.
    def of(app)
      REQUESTS.times { serve(app) }
      before = GC.stat(:total_allocated_objects)
      REQUESTS.times { serve(app) }
      objects = GC.stat(:total_allocated_objects) - before
      calls = 0
      counter = TracePoint.new(:call, :c_call) { calls += 1 }
      counter.enable(target_thread: Thread.current) { REQUESTS.times { serve(app) } }
      [objects, calls].map { _1.fdiv(REQUESTS).round(1) }
    end

    # strace writes a line for each signal that is delivered.
    def signals_and_samples
      program = "recorder = StackprofRs::StackRecorder.new.start; nil while Process.times.utime < 5; " \
                "print recorder.stop.stats[:samples]"
      Dir.mktmpdir do |folder|
        command = [RbConfig.ruby, "-I", $LOAD_PATH.first, "-rstackprof_rs", "-e", program]
        strace = %W[strace -f --seccomp-bpf -e trace=exit -o #{folder}/log]
        samples = IO.popen(strace + command, &:read)
        [File.foreach("#{folder}/log").grep(/--- SIG/).size, Integer(samples)]
      end
    end
  end
end

Bench.define("request_counts") do
  next puts("", "request_counts: this Ruby lacks Rack") if Gem::Specification.find_all_by_name("rack").empty?

  objects, calls = isolated(:stackprof_rs) do
    Dir.mktmpdir do |path|
      bare = ->(_env) { [200, {}, Counts::Body.new] }
      profiled = StackprofRs::Middleware.new(bare, path:)
      Counts.of(profiled).zip(Counts.of(bare)).map { |with, without| with - without }.tap { profiled.stop }
    end
  end
  report("Ruby objects added to a fast request", "objects", { stackprof_rs: [objects] })
  target("objects", objects, 3)
  report("Method calls added to a fast request", "calls", { stackprof_rs: [calls] })
  target("calls", calls, 12)
end

Bench.define("signals") do
  signals, samples = Counts.signals_and_samples
  ratio = report("Signals for each sample at 99 Hz, by strace", "signals", { stackprof_rs: [signals.fdiv(samples)] })
  target("signals", ratio[:stackprof_rs], 1.1)
rescue Errno::ENOENT
  puts "", "signals: not measured, strace is not installed"
end

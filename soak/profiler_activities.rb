# frozen_string_literal: true

require "stringio"
require_relative "../lib/stackprof_rs"
require_relative "../lib/stackprof_rs/live/connection"
require_relative "activities"

# The features that this Ruby and kernel allow, with options that change at each step.
class ProfilerActivities < Activities
  ABLE = Profiler.capabilities
  SWITCHES = %i[allocations heap native scheduler syscalls].select { ABLE[_1] }.freeze
  LISTENS = !Profiler.const_get(:Extension).portable?
  FORMATS = %i[pprof html folded text tef firefox stackprof].freeze
  RECORDER = Profiler::StackRecorder.new

  # What is logged is a failure that could not be raised.
  module FailingLogger
    # A child that is forked while a watch starts never sees its pattern match. The threads that write get few turns at
    # the GVL. A capture cannot be made at the end of the stack.
    EXPECTED = /no method has matched|the queue is full|were not captured|SystemStackError/

    def self.error(message) = EXPECTED.match?(message) || warn("the profiler logged: #{message}") || exit!(1)
  end

  # These run through every round, and are never stopped.
  def self.leave_running(without)
    Profiler.logger = FailingLogger
    Profiler.listen if LISTENS
    switches = %i[allocations heap native].to_h { [_1, ABLE[_1] && !without.include?(_1)] }
    RECORDER.start(frequency: 10_000, **switches)
    return if without.include?(:export)

    Profiler.continuous(to: "export", every: 0.5, frequency: 997, max_bytes: 1 << 20, budget: 1,
                        **switches.except(:native))
  end

  def recordings
    profile = Profiler.profile(**options) do
      Profiler.with_labels(step: @random.rand(1 << 30)) { Profiler.span("step") { work(2000) } }
    end
    check(profile.value, 2000)
    check(profile.total(:cpu), 1..)
    profile.write(StringIO.new, format: pick(*FORMATS))
    check(reread(profile.to_pprof).total(:wall), profile.total(:wall))
  end

  def overlapping_recordings
    recordings = Array.new(3) { Profiler.start(**options).tap { work } }
    recordings.first.snapshot
    profiles = recordings.shuffle(random: @random).map { |recording| work && recording.stop }
    check(profiles.map { _1.total(:cpu) }.min, 1..)
  end

  def windows
    check(reread(RECORDER.serialize!).total(:wall), 0..)
    sleep 0.05
  end

  def recordings_in_traps
    check(in_trap("USR1") { [Profiler.profile(**options) { work(10) }.value, RECORDER.serialize!.empty?] }, [10, false])
  end

  def dumps
    asking(command: "threads") do |connection|
      check(connection.dump(Activities.now + 100)[:threads].count { _1[:id] == Process.pid }, 1)
    end
    sleep 0.02
  end

  def attachments
    asking(command: "record", seconds: 0.02, options: { frequency: pick("99", "997") }) do |connection|
      check(reread(Array.new(2) { connection.receive(Activities.now + 100) }.last).total(:wall), 1..)
    end
  rescue Profiler::Error => e
    # The main thread gets few turns at the GVL here.
    check(e.message, /ran no Ruby/)
  end

  remove_method :dumps, :attachments unless LISTENS

  def collectors
    counter = Profiler.collector(measure_overhead: one_in(5)) { work(1000) }
    check([counter.value, counter.allocations >= 1000], [1000, true])
  end

  if ABLE[:syscalls]
    def tracers
      trace = Profiler.tracer(100, threads: pick(:current, :all)) { 5.times { File.exist?("/nonexistent/traced") } }
      check(trace.syscalls.count { _1.args.include?("/nonexistent/traced") }, 5)
    end

    def injectors
      injector = Profiler.injector.inject(:openat, :error, "ENOSPC", path: "*.full")
      injector.run(100) { File.write("soak.full", "") }
      raise "the fault was not injected"
    rescue Errno::ENOSPC
      check(injector.hits, [1])
    end
  end

  private

  # The listener hangs up on a client that is silent for five seconds, as this one can be while it waits for the GVL.
  def asking(**command)
    began = Activities.now
    path = Profiler.const_get(:Native).socket_path
    connection = Profiler.const_get(:Live)::Connection.open(path, Process.pid, **command)
    yield connection
  rescue Errno::EPIPE, Profiler::Error => e
    raise unless /Broken pipe|ended before it had answered/.match?(e.message) && Activities.now - began >= 5
  ensure
    connection&.close
  end

  def options
    switches = (SWITCHES - Activities.left_out).to_h { [_1, one_in(4)] }
    switches[:allocations] &&= pick(true, :exact) if switches.key?(:allocations)
    { frequency: pick(99, 997, 10_000), threads: pick(:all, :current), max_depth: pick(16, 2048),
      max_memory: pick(100_000, 32 << 20), signals: !one_in(50), **switches }
  end

  def reread(pprof) = Profiler::Profile.read(StringIO.new(pprof))
end

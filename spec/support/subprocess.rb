# frozen_string_literal: true

require "rbconfig"
require_relative "c_extension"

# Runs what might crash or hang in a process of its own, with a time limit.
module Subprocess
  Outcome = Struct.new(:out, :err, :status, :value)
  TIME_LIMIT = 120

  class << self
    def probe = CExtension.build(File.join(__dir__, "probe.c"), "-O1")

    def yjit?
      @yjit = IO.popen([RbConfig.ruby, "--yjit", "-v"], err: File::NULL, &:read).include?("+YJIT") if @yjit.nil?
      @yjit
    end
  end

  # Yields the process id, if there is a block, before it waits.
  def run_command(*command, env: {}, time_limit: TIME_LIMIT, **options)
    Dir.mktmpdir("output", Scratch.folder) do |folder|
      out, err, value = %i[out err value].map { |name| options[name] || File.join(folder, name.to_s) }
      env = { "RUBYOPT" => nil, "SPEC_VALUE" => value, "LANG" => "C.UTF-8", **env }
      pid = Process.spawn(env, *command, in: File::NULL, out:, err:, pgroup: true, **options)
      status = finish(pid, time_limit, err) { yield pid if block_given? }
      answer = Marshal.load(File.binread(value)) if File.exist?(value) # rubocop:disable Security/MarshalLoad
      Outcome.new(*[out, err].map { |path| File.read(path, encoding: "UTF-8") }, status, answer)
    end
  end

  # The script has Profiler, Work, Probe, and `answer(value)` to hand one value back.
  def run_ruby(script, flags: [], **options)
    prelude = ["-I#{ROOT}/lib", "-rstackprof_rs", "-r#{Subprocess.probe}", "-r#{__dir__}/prelude", "-W:no-experimental"]
    run_command(RbConfig.ruby, *flags, *prelude, "-e", script, **options)
  end

  # The script's answer. It must succeed and print no error.
  def answer_of(script, **options)
    outcome = run_ruby(script, **options)
    raise "#{outcome.status}\n#{outcome.err[0, 4000]}" unless outcome.status.success? && outcome.err.empty?

    outcome.value
  end

  # The profile that the script ends with.
  def profile_of(script, **options) = parse(answer_of("answer(begin\n#{script}\nend.to_pprof)", **options))

  def stackprof_rs(...) = run_command(RbConfig.ruby, "#{ROOT}/exe/stackprof-rs", ...)

  private

  def finish(pid, time_limit, err)
    waiter = Process.detach(pid)
    yield
    began = wall_now
    until waiter.join(0.1)
      raise "still running after #{time_limit} s\n#{File.read(err, 4000)}" if overdue?(began, time_limit)
    end
    waiter.value
  ensure
    Process.kill("KILL", -pid) if waiter.alive?
  end
end

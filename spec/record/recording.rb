# frozen_string_literal: true

require_relative "programs"

# Runs `stackprof-rs record`, and reads what it and its programs say.
module NativeRecording
  NOBODY = { uid: 65_534, gid: 65_534 }.freeze

  def program(source, ...) = NativePrograms.build(source, ...) || skip("a compiler for #{source} is not installed")

  def plugin(name) = program("plugin.c", "-shared", "-fPIC", "-DMAJOR=#{name}_major", "-DMINOR=#{name}_minor", name:)

  # The checkout may be in a folder that only its owner can enter.
  def self.public_copy
    @public_copy ||= File.join(Scratch.folder, "checkout").tap do |copy|
      FileUtils.mkdir(copy)
      FileUtils.cp_r(["#{ROOT}/exe", "#{ROOT}/lib"], copy)
      FileUtils.chmod_R("a+rX", copy)
    end
  end

  def record(*arguments, **options, &)
    root = options[:uid] ? NativeRecording.public_copy : ROOT
    run_command(RbConfig.ruby, "#{root}/exe/stackprof-rs", "record", *arguments, **options, &)
  end

  def recorded(...) = record(...).tap { raise "#{_1.status}\n#{_1.err}" unless _1.status.success? }

  def profile = Profiler::Profile.read("profile.pb.gz")

  # Each job's seconds by the program's own clock.
  def truth(output)
    rows = output.lines.map { _1.chomp.rpartition(" ") }
    rows.group_by(&:first).transform_values { |runs| runs.sum { _1.last.to_f } }
  end

  def seconds_by_job(profile, jobs)
    samples = profile.each_sample.to_a
    jobs.to_h do |job|
      [job, samples.sum { |sample| sample.frames.any? { _1.name == job } ? sample.values[:cpu] : 0 } / 1e9]
    end
  end

  # On a virtual machine, perf's clock also runs while the host has taken the CPU.
  def about(seconds, margin) = be_between(seconds - margin, seconds + margin + stolen_seconds)

  def agree_with(truth) = match(truth.transform_values { about(_1, 0.015 + (0.15 * _1)) })

  def shares(seconds) = seconds.transform_values { 100.0 * _1 / seconds.values.sum }

  # The summary's rows by command: pid, samples, lost, cut and deepest.
  def summary(text)
    text.scan(/^ *(\d+) +(\d+) +(\d+|\?) +(\d+) +(\d+)  (\S+)/).map { |*figures, name| [name, *figures] }
  end

  def root! = Process.uid.zero? || skip("it needs root")

  def paranoia = File.read("/proc/sys/kernel/perf_event_paranoid").to_i

  # Options that run a command without privilege.
  def unprivileged
    return {} unless Process.uid.zero?

    File.chmod(0o777, ".")
    system(RbConfig.ruby, "-v", out: File::NULL, **NOBODY) ? NOBODY : skip("nobody cannot run this Ruby")
  end

  # Yields its id and its output.
  def alongside(*command, **options)
    IO.popen(command, pgroup: true, **options) do |output|
      yield output.pid, output
    ensure
      Process.kill("KILL", -output.pid)
    end
  end

  # Yields the recorder's id once its events are armed.
  def record_attached(*arguments, **options)
    record(*arguments, **options.merge(err: "said")) do |pid|
      eventually { File.read("said").start_with?("stackprof-rs: ") }
      yield pid
    end
  end
end

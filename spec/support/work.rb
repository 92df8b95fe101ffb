# frozen_string_literal: true

# Work to profile, and ways to ask a profile about it. Subprocesses get these too.
module Work
  def cpu_now = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID)

  def wall_now = Process.clock_gettime(Process::CLOCK_MONOTONIC)

  # Measured in CPU time, so that a busy machine gives as many samples as a quiet one.
  def burn(seconds)
    finish = cpu_now + seconds
    count_to(5000) while cpu_now < finish
  end

  def count_to(limit)
    count = 0
    count += 1 while count < limit
  end

  def first_job(seconds) = burn(seconds)

  def second_job(seconds) = burn(seconds)

  def descend(depth, &) = depth.zero? ? yield : descend(depth - 1, &)

  def named_thread(name)
    Thread.new do
      Thread.current.name = name
      yield
    end
  end

  # Ruby 3.1 itself crashes if this is turned on in the middle of a collection, so that is ended first.
  def auto_compact
    GC.disable
    GC.auto_compact = true
    GC.enable
  end

  def asleep(thread) = thread.tap { Thread.pass until thread.stop? }

  # The samples that have a frame whose name holds `under`, the leaf `leaf`, and these labels.
  def samples_of(profile, under: nil, leaf: nil, **labels)
    samples = profile.each_sample.select { |sample| labels <= sample.labels }
    samples.select! { |sample| sample.frames.any? { |frame| frame.name.include?(under) } } if under
    leaf ? samples.select { |sample| leaf_of(sample) == leaf } : samples
  end

  def leaf_of(sample) = sample.frames.first&.name

  def seconds_of(profile, metric, **filter) = samples_of(profile, **filter).sum { |sample| sample.values[metric] } / 1e9

  def parse(pprof) = Profiler::Profile.read(StringIO.new(pprof))

  def resident_mib = File.read("/proc/self/status")[/^VmRSS:\s+(\d+)/, 1].to_i / 1024.0

  # What the sampler could leak.
  def kernel_resources
    timers = File.exist?("/proc/self/timers") ? File.read("/proc/self/timers").scan(/^ID:/).size : 0
    pf_exiting = 4
    samplers = Dir["/proc/self/task/*/stat"].count do |stat|
      # A thread that has been joined stays listed until it gets a CPU to finish leaving.
      flags = File.read(stat)[/\A\d+ \(stackprof_rs\)(?: \S+){6} (\d+)/, 1]
      flags && Integer(flags).nobits?(pf_exiting)
    rescue SystemCallError
      false
    end
    # The sampler's thread opens files in /proc for a moment.
    descriptors = Array.new(5) { sleep(0.001) && Dir.children("/proc/self/fd").size }.min
    { descriptors:, timers:, samplers: }
  end
end

# frozen_string_literal: true

# Work to profile, and ways to ask a profile about it. Subprocesses get these too.
module Work
  def cpu_now = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID)

  def wall_now = Process.clock_gettime(Process::CLOCK_MONOTONIC)

  def wall_time_of
    began = wall_now
    yield
    wall_now - began
  end

  # Measured in CPU time, so that a busy machine gives as many samples as a quiet one. It reads the clock seldom: each
  # reading lets the scheduler switch threads, and a thread that is switched out between ticks misses its CPU timer.
  def burn(seconds)
    finish = (now = cpu_now) + seconds
    steps = 5000
    while now < finish
      before = now
      count_to(steps)
      now = cpu_now
      # At the speed just seen, this takes a quarter of the time that is left, and at most 50 ms.
      steps = (steps * ((finish - now) / 4).clamp(0, 0.05) / (now - before)).clamp(5000, steps * 16).to_i
    end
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

  # A time limit is there to find hangs, so it stretches by as much as the machine is overloaded.
  def overdue?(began, limit)
    waited = wall_now - began
    waited > limit && waited > limit * File.read("/proc/loadavg").to_f / File.read("/proc/stat").scan(/^cpu\d/).size
  end

  def eventually(limit = 60)
    began = wall_now
    until (result = yield)
      raise "gave up after #{limit} s" if overdue?(began, limit)

      sleep 0.02
    end
    result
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

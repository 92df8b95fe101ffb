# frozen_string_literal: true

require "io/wait"
require "tmpdir"
require_relative "gauges"

# Supervises program.rb, which does a round of work for each line that it is sent.
class ProgramSoak
  HANG_SECONDS = 120
  # Before 3.3, Ruby keeps an ended thread's native thread for three seconds.
  THREAD_CACHE_SECONDS = RUBY_VERSION < "3.3" ? 3.5 : 0
  # Small, so that compiled code stops growing early.
  YJIT = %w[--yjit --yjit-call-threshold=2 --yjit-exec-mem-size=8].freeze

  def initialize(seed)
    @seed = seed
  end

  # Returns what went wrong.
  def run(seconds)
    variants.flat_map do |flags|
      puts flags.any? ? "With YJIT" : "Without YJIT"
      Dir.mktmpdir("soak") { |folder| supervise(flags, folder, seconds) }
    end
  end

  private

  # Ruby 3.1 cannot have both YJIT and memory profiles, so it takes them in turn, each for the whole time.
  def variants
    @variants ||= begin
      has_yjit = IO.popen([RbConfig.ruby, "--yjit", "-v"], err: File::NULL, &:read).include?("+YJIT")
      [([] if !has_yjit || RUBY_VERSION < "3.2"), (YJIT if has_yjit)].compact
    end
  end

  def supervise(flags, folder, seconds)
    command = [RbConfig.ruby, *flags, File.join(__dir__, "program.rb"), @seed.to_s]
    program = IO.popen(Gauges::ENVIRONMENT, command, "r+", chdir: folder, pgroup: true)
    gauges = Gauges.new(program.pid)
    fault = rounds(program, gauges, seconds) || ending(program)
    fault ? [fault] : gauges.faults(seconds)
  ensure
    kill(program)
  end

  def rounds(program, gauges, seconds)
    finish = now + seconds
    (1..).each do |round|
      program.puts((seconds / 12.0).clamp(0.5, 5))
      return hang(program) unless program.wait_readable(HANG_SECONDS)
      return ending(program) || "it stopped early" unless program.gets

      gauges.read
      break if now > finish && round >= 3
    end
    sleep THREAD_CACHE_SECONDS
    gauges.read
    nil
  end

  def ending(program)
    program.close_write
    return hang(program) unless program.wait_readable(HANG_SECONDS)

    puts program.read
    status = Process.wait2(program.pid).last
    "it ended with #{status}" unless status.success?
  end

  def hang(program)
    # Twice, to tell a thread that is stuck from one that crawls.
    2.times do
      puts IO.popen(%w[ps -eL -o pgid=,tid=,stat=,time=,wchan:24=,comm=], &:readlines).grep(/\A *#{program.pid} /), ""
      sleep 5
    end
    puts("Process #{program.pid} is left for a debugger until Ctrl-C.") || sleep if ENV["ON_HANG"] == "wait"
    "it hung for #{HANG_SECONDS} s"
  end

  def kill(program)
    Process.kill("KILL", -program.pid) if program
  rescue Errno::ESRCH
    nil
  end

  def now = Process.clock_gettime(Process::CLOCK_MONOTONIC)
end

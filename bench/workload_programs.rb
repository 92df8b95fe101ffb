# frozen_string_literal: true

require "zlib"

# What a Workload can run.
module WorkloadPrograms
  private

  def split(scale = 1)
    repeat do
      part_a { spin(12 * scale) }
      part_b { spin(6 * scale) }
      part_c { spin(2 * scale) }
    end
  end

  # Each part outlasts several of the kernel's ticks.
  def long_split = split(10)

  def half_asleep
    repeat do
      began = Process.clock_gettime(Process::CLOCK_MONOTONIC)
      part_a { spin(20) }
      part_b { sleep(Process.clock_gettime(Process::CLOCK_MONOTONIC) - began) }
    end
  end

  def long_sort
    repeat do
      part_a { @numbers.sort }
      part_b { spin(50) }
    end
  end

  def zlib_beside_ruby
    bytes = @bytes * 20
    compressor = timed_thread { repeat { part_a { Zlib::Deflate.deflate(bytes) } } }
    repeat { part_b { spin(5) } }
    part_c { compressor.join }
  end

  def garbage
    kept = []
    repeat do
      part_a { 10_000.times { kept[@random.rand(100_000)] = [+"text", {}] } }
      part_b { spin(5) }
    end
  end

  def fibers
    first = Fiber.new { loop { Fiber.yield(part_a { spin(6) }) } }
    second = Fiber.new { loop { Fiber.yield(part_b { spin(3) }) } }
    repeat { [first, second].each(&:resume) }
  end

  def syscalls
    File.open("/dev/urandom", "rb") do |source|
      buffer = +""
      repeat do
        part_a { source.sysread(4_000_000, buffer) }
        part_b { spin(20) }
      end
    end
  end
end

# frozen_string_literal: true

require "etc"

# What a process holds, read from outside at each pause in its work.
class Gauges
  # glibc keeps the peak of each of its many arenas, which would read as growth for hours.
  ENVIRONMENT = { "MALLOC_ARENA_MAX" => "2" }.freeze
  # How far the least reading may rise from the middle third of the run to the last. The first third warms up.
  # The main thread may or may not hold its perf events at a pause.
  ALLOWED = { memory_mib: 8, mappings: 32, descriptors: 2, timers: 0, threads: 0 }.freeze
  # A short run is all warm-up: Ruby's heap is still growing, and threads are still opening their perf events.
  ALLOWED_IN_SHORT_RUN = { descriptors: 8, timers: 8, threads: 8 }.freeze
  SHORT_RUN_SECONDS = 300
  # Ruby's own pages, by their 64 KiB alignment. Each one that it frees splits a mapping in two, but adds no memory.
  RUBY_HEAP = /\A\h+0000-\h+0000 rw-p 0+ 00:00 0 *$/
  # Ruby 3.1 never gives back the pages of a fiber's stack, and an overflow touches all of them.
  FIBER_STACK_KIB = (RubyVM::DEFAULT_PARAMS.values_at(:fiber_vm_stack_size, :fiber_machine_stack_size).sum +
                     Etc.sysconf(Etc::SC_PAGESIZE)) >> 10

  def initialize(pid)
    @folder = "/proc/#{pid}"
    @readings = []
  end

  def read
    timers = File.exist?("#{@folder}/timers") ? File.read("#{@folder}/timers").scan(/^ID:/).size : nil
    @readings << { memory_mib: resident_kib >> 10, mappings: File.foreach("#{@folder}/maps").grep_v(RUBY_HEAP).size,
                   descriptors: Dir.children("#{@folder}/fd").size,
                   timers:, threads: Dir.children("#{@folder}/task").size }.compact
  end

  # Prints each gauge by thirds of the run. A leak lifts even the least reading, and passing work does not.
  def faults(seconds)
    return ["only #{@readings.size} rounds ended, which is too few to judge"] if @readings.size < 3

    @readings.first.keys.filter_map do |gauge|
      first, middle, last = least_by_thirds(gauge)
      allowed = (seconds < SHORT_RUN_SECONDS ? ALLOWED_IN_SHORT_RUN : ALLOWED)[gauge]
      puts "  #{gauge}: #{first}, #{middle}, #{last}#{" (too short a run to judge)" unless allowed}"
      "#{gauge} grew from #{middle} to #{last}" if allowed && last > [first, middle].max + allowed
    end
  end

  private

  def resident_kib
    mappings = File.read("#{@folder}/smaps").scan(/^Size:\s+(\d+).*?^Rss:\s+(\d+)/m)
    mappings.sum { |size, resident| RUBY_VERSION < "3.2" && size.to_i == FIBER_STACK_KIB ? 0 : resident.to_i }
  end

  def least_by_thirds(gauge)
    thirds = @readings.group_by.with_index { |_, index| 3 * index / @readings.size }
    thirds.values.map { |third| third.map { _1[gauge] }.min }
  end
end

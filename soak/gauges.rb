# frozen_string_literal: true

# What a process holds, read from outside at each pause in its work.
class Gauges
  # How far the least reading may rise from the middle third of the run to the last. The first third warms up.
  ALLOWED = { memory_mib: 8, mappings: 32, descriptors: 0, timers: 0, threads: 0 }.freeze
  # Tables and Ruby's own heap take minutes to reach their size.
  SECONDS_TO_JUDGE_MEMORY = 300

  def initialize(pid)
    @folder = "/proc/#{pid}"
    @readings = []
  end

  def read
    timers = File.exist?("#{@folder}/timers") ? File.read("#{@folder}/timers").scan(/^ID:/).size : nil
    @readings << { memory_mib: File.read("#{@folder}/status")[/^VmRSS:\s+(\d+)/, 1].to_i >> 10,
                   mappings: File.foreach("#{@folder}/maps").count, descriptors: Dir.children("#{@folder}/fd").size,
                   timers:, threads: Dir.children("#{@folder}/task").size }.compact
  end

  # Prints each gauge by thirds of the run. A leak lifts even the least reading, and passing work does not.
  def faults(seconds)
    return ["only #{@readings.size} rounds ended, which is too few to judge"] if @readings.size < 3

    @readings.first.keys.filter_map do |gauge|
      first, middle, last = least_by_thirds(gauge)
      judged = ALLOWED[gauge].zero? || seconds >= SECONDS_TO_JUDGE_MEMORY
      puts "  #{gauge}: #{first}, #{middle}, #{last}#{" (too short a run to judge)" unless judged}"
      "#{gauge} grew from #{middle} to #{last}" if judged && last > [first, middle].max + ALLOWED[gauge]
    end
  end

  private

  def least_by_thirds(gauge)
    thirds = @readings.group_by.with_index { |_, index| 3 * index / @readings.size }
    thirds.values.map { |third| third.map { _1[gauge] }.min }
  end
end

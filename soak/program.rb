# frozen_string_literal: true

# Rounds of activities, each in its own thread. One round in three has them all. The others have a random few, which
# then run much faster. WITHOUT=name,name leaves some out for good, to find which ones a fault needs.
require "fiddle"
require_relative "host_activities"

$stdout.sync = true
Thread.abort_on_exception = true
seeds = Random.new(Integer(ARGV.first))
without = ENV.fetch("WITHOUT", "").split(",").map(&:to_sym)
with_profiler = !without.delete(:profiler)
%w[disturbances watch_activities].each { require_relative _1 } if with_profiler
kinds = with_profiler ? [HostActivities, ProfilerActivities, WatchActivities, Disturbances] : [HostActivities]
steps = kinds.flat_map { |kind| kind.public_instance_methods(false).sort.map { [_1, kind] } }.to_h.except(*without)
steps = steps.to_h { |name, kind| [name, kind.new(Random.new(seeds.rand(1 << 32))).method(name)] }
counts = steps.transform_values { 0 }
ProfilerActivities.leave_running(without) if with_profiler
# Ruby's pool of fibers and malloc both keep their peaks, which would read as growth.
Array.new(1000) { Fiber.new { Fiber.yield }.tap(&:resume) }.each(&:resume)
malloc_trim = Fiddle::Function.new(Fiddle::Handle::DEFAULT["malloc_trim"], [Fiddle::TYPE_SIZE_T], Fiddle::TYPE_INT)

while (seconds = $stdin.gets)
  finish = Activities.now + Float(seconds)
  chosen = seeds.rand(3).zero? ? steps : steps.to_a.sample(seeds.rand(2..8), random: seeds).to_h
  Activities.left_out = without + (chosen.key?(:tracers) ? [] : [:syscalls])
  threads = chosen.map do |name, step|
    Thread.new do
      Thread.current.name = name.to_s
      loop do
        step.call
        counts[name] += 1
        break if Activities.now > finish

        Thread.pass
      end
    end
  end
  threads.each(&:join)
  GC.start
  malloc_trim.call(0)
  # The sampler's thread lets go of ended threads' timers a moment later.
  sleep 0.3
  puts "paused"
end
puts "  steps: #{counts.map { |name, count| "#{name} #{count}" }.join(", ")}"

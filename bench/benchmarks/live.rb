# frozen_string_literal: true

# What listening costs a process that nobody looks into, and how long `dump` takes on one that is stuck.
Bench.define("listening") do
  measure = lambda do |listens|
    isolated(:stackprof_rs) do
      Array.new(50) { Thread.new { sleep } }.each { |thread| Thread.pass until thread.stop? }
      StackprofRs.listen if listens
      sleep 0.2
      began = process_cpu
      sleep 3
      100 * (process_cpu - began) / 3
    end
  end
  rounds = Array.new(3) { [true, false].map(&measure) }.transpose
  figures = %i[stackprof_rs none].zip(rounds).to_h
  medians = report("CPU of a listening process with 50 idle threads", "% of a core", figures)
  target("% of a core more", medians[:stackprof_rs] - medians[:none], 0.02)
end

Bench.define("dump") do
  times = { blocked: -> { sleep }, spinning: -> { loop { nil } } }.transform_values do |work|
    reader, writer = IO.pipe
    pid = fork do
      require "stackprof_rs/listen"
      50.times { Thread.new { at_depth(150) { sleep } } }
      writer.puts
      work.call
    end
    reader.gets
    Commands.seconds(5, *Commands::OURS, "dump", pid.to_s)
  ensure
    Process.kill("KILL", pid) && Process.wait(pid)
  end
  target("s", report("`dump` of 50 threads at depth 150, from start to exit", "s", times).values.max, 1)
end

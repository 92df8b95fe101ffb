# frozen_string_literal: true

require "tmpdir"

# A method that does nothing, to be watched.
class Handler
  def handle(event) = event

  def time_calls(count)
    began = Bench.clock
    done = 0
    handle(done += 1) while done < count
    1e9 * (Bench.clock - began) / count
  end

  # Far enough apart that each call reads the CPU clock. The clock's own cost is in the baseline too.
  def time_spaced_calls(count)
    Bench.median(Array.new(count) { 1500.times { nil }.then { time_calls(1) } })
  end
end

Bench.define("watch") do
  timed = Module.new do
    def handle(event)
      began = Bench.clock
      super
    ensure
      warn "slow" if Bench.clock - began > 1
    end
  end
  ways = { stackprof_rs: -> { StackprofRs.watch("Handler#handle") { nil } }, by_hand: -> { Handler.prepend(timed) } }
  { "in a loop" => [:time_calls, 1_000_000], "now and then" => [:time_spaced_calls, 10_000] }.each do |title, timing|
    added = ways.transform_values do |watch|
      Array.new(5) do
        isolated(:stackprof_rs) do
          before = Handler.new.send(*timing)
          watch.call
          Handler.new.send(*timing) - before
        end
      end
    end
    medians = report("Added to a fast watched call, #{title}; by_hand is a prepended timer", "ns", added)
    target("ns", medians[:stackprof_rs], 1000)
  end
end

Bench.define("rack") do
  next puts("", "rack: not measured, this Ruby lacks Rack") if Gem::Specification.find_all_by_name("rack").empty?

  rounds = Array.new(5) do
    isolated(:stackprof_rs) do
      Dir.mktmpdir do |path|
        require "rack"
        bare = ->(_env) { [200, {}, ["ok"]] }
        env = { "REQUEST_METHOD" => "GET", "SCRIPT_NAME" => "", "PATH_INFO" => "/users/42", "QUERY_STRING" => "" }
        serve = lambda do |app|
          cpu = process_cpu
          100_000.times { app.call(env.dup) }
          10 * (process_cpu - cpu)
        end
        profiled = StackprofRs::Middleware.new(bare, path:)
        memory = Array.new(3) { serve.call(profiled).then { GC.start || memory_kib("VmRSS") } }
        costs = [profiled, Rack::Runtime.new(bare), bare].map(&serve)
        profiled.stop
        [costs[0] - costs[2], costs[1] - costs[2], (memory[2] - memory[1]) / 1024.0]
      end
    end
  end
  ours, runtime, growth = rounds.transpose
  report("CPU added to a bare Rack request", "us", { stackprof_rs: ours, "Rack::Runtime": runtime })
  target("us", median(ours), 20)
  report("Memory growth over 100,000 requests, after 200,000", "MiB", { stackprof_rs: growth })
  target("MiB", median(growth), 1)
end

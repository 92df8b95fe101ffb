# frozen_string_literal: true

require_relative "../rails_load"

Bench.define("rails") do
  puts "", "CPU added per request: the example app's /posts, 5 Puma threads, 99 Hz"
  # What stays on in production.
  start = ->(hz) { StackprofRs::StackRecorder.new.start(frequency: hz) }
  recorder = Bench::Profiler.new(start:, stop: :stop.to_proc)
  RailsLoad.if_possible do
    added = installed.to_h do |name|
      [name, isolated(name) { |profiler| RailsLoad.new.overhead(name == :stackprof_rs ? recorder : profiler) }]
    end
    added.each { |name, figures| RailsLoad.print_row(name, figures) }
    target("%", added[:stackprof_rs].first, 1)
  end
end

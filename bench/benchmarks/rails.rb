# frozen_string_literal: true

require_relative "../rails_load"

Bench.define("rails") do
  RailsLoad.if_possible do
    running = Struct.new(:profiler, :handle) { def stop = profiler.stop.call(handle) }
    # `none` shows what the method itself reads.
    added = [*installed_and_floor, :none].to_h do |name|
      profiler = Bench::PROFILERS[name]
      start = lambda do |_server|
        # A StackRecorder is what stays on in production.
        name == :stackprof_rs ? StackprofRs::StackRecorder.new.start : running.new(profiler, profiler.start.call(99))
      end
      [name, RailsLoad.open(name, start, &:overhead)]
    end
    target("%", report_means("Rails: CPU added by sampling at 99 Hz", "%", added)[:stackprof_rs], 1)
  end
end

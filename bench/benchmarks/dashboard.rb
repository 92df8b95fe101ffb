# frozen_string_literal: true

require "tmpdir"

# Each page is asked for four times in a fresh process. Its slowest answer counts, and the growth of its peak memory.
module DashboardCost
  def self.pages(path)
    capture = File.basename(Dir["#{path}/*.pb.gz"].max, ".pb.gz")
    { captures: "/", problems: "/problems", endpoints: "/endpoints", memory: "/memory", capture: "/captures/#{capture}",
      flame_graph: "/endpoints/profile?name=GET+/main", download: "/endpoints/profile.pb.gz?name=GET+/main" }
  end

  def self.measure(path, page)
    middleware = StackprofRs::Middleware.new(nil, path:, authorize: ->(_) { true })
    before = Bench.memory_kib("VmRSS")
    times = Array.new(4) { Bench.seconds { FullFolders.get(middleware, "/profiler#{page}").ok? or raise page } }
    [times.max, (Bench.memory_kib("VmHWM") - before) / 1024.0]
  end
end

Bench.define("dashboard") do
  require_relative "../full_folders"
  { "many small windows" => 0.005, "busy windows" => 0.3 }.each do |shape, busy|
    costs = Dir.mktmpdir do |path|
      isolated(:stackprof_rs) { FullFolders.new(path, busy).fill }
      pages = DashboardCost.pages(path)
      pages.transform_values { |page| isolated(:stackprof_rs) { DashboardCost.measure(path, page) } }
    end
    { "s" => 1, "MB" => 50 }.each_with_index do |(unit, limit), column|
      worst = report("Dashboard pages on full folders, #{shape}", unit, costs.transform_values { [_1[column]] })
      target(unit, worst.values.max, limit)
    end
  end
rescue LoadError
  puts "", "The dashboard is not measured: it needs Rack"
end

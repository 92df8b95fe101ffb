# frozen_string_literal: true

require "tmpdir"
require_relative "../rails_load"
require_relative "../sink"

Bench.define("rails") do
  RailsLoad.if_possible do
    # A StackRecorder is what stays on in production.
    added = { stackprof_rs: RailsLoad.overhead(:stackprof_rs, ->(_) { StackprofRs::StackRecorder.new.start }) }
    # `none` shows what the method itself reads.
    peers = [*installed.drop(1).map { _1 == :stackprof ? :stackprof_cpu : _1 }, :none]
    peers.each { |name| added[name] = RailsLoad.overhead(name, ->(_) { Bench::PROFILERS[name].start.call(99) }) }
    target("%", report_means("Rails: CPU added by sampling at 99 Hz", "%", added)[:stackprof_rs], 0.8)
  end
end

Bench.define("middleware") do
  RailsLoad.if_possible do
    # The app loads the gem, after Rails.
    added = Dir.mktmpdir do |path|
      RailsLoad.overhead(:none, ->(server) { server.app = StackprofRs::Middleware.new(Rails.application, path:) })
    end
    target("%", report_means("Rails: CPU added by the middleware", "%", { stackprof_rs: added })[:stackprof_rs], 1.0)
  end
end

Bench.define("export") do
  RailsLoad.if_possible do
    added = Dir.mktmpdir do |path|
      Sink.open do |to|
        RailsLoad.overhead(:none, lambda { |server|
          server.app = StackprofRs::Middleware.new(Rails.application, path:)
          StackprofRs.continuous(to:)
        })
      end
    end
    means = report_means("Rails: CPU added by the middleware and export to Pyroscope", "%", { stackprof_rs: added })
    target("%", means[:stackprof_rs], 1.2)
  end
end

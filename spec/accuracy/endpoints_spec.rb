# frozen_string_literal: true

require_relative "../support/servers"

RSpec.describe "Each endpoint's sampled CPU time, at the default rates and with every CPU busy", :in_folder do
  include Servers

  # A timer that fires on scheduler ticks favours requests that are long enough to meet one.
  let(:program) { <<~RUBY }
    rivals = Array.new(Etc.nprocessors) { fork { burn(60) } }
    clocks = Hash.new(0)
    app = lambda do |env|
      burn(env["PATH_INFO"] == "/short" ? 0.0007 : 0.008)
      [200, {}, []]
    end
    middleware = Profiler::Middleware.new(app, path: "profiles")
    exporter = Profiler.continuous(to: "export")
    middleware.call({ "REQUEST_METHOD" => "GET", "PATH_INFO" => "/first" })
    Array.new(3) do
      Thread.new do
        (["/long", *["/short"] * 11] * 30).each do |path|
          before = cpu_now
          middleware.call({ "REQUEST_METHOD" => "GET", "PATH_INFO" => path })
          clocks["GET \#{path}"] += cpu_now - before
          sleep 0.001
        end
      end
    end.each(&:join)
    rivals.each { Process.kill(:KILL, _1) && Process.wait(_1) }
    [middleware, exporter].each(&:stop)
    answer(%w[profiles/endpoints export].flat_map do |folder|
      windows = Dir["\#{folder}/*.pb.gz"].map { Profiler::Profile.read(_1) }
      clocks.map { |endpoint, seconds| windows.sum { seconds_of(_1, :cpu, endpoint:) } / seconds }
    end)
  RUBY

  it "is within 5% of its clocks, for the dashboard and in export" do
    skip_without("rack")
    expect(answer_of("require 'etc'\n#{program}")).to have_attributes(size: 4).and all(be_within(0.05).of(1))
  end
end

# frozen_string_literal: true

require_relative "../support/servers"

RSpec.describe "The middleware's two rates" do
  include Servers
  include_context "with a Rack stack"

  def windows
    middlewares.each(&:flush)
    first, *others = Dir["profiles/endpoints/*.pb.gz"].map { Profiler::Profile.read(_1) }
    first.merge(others)
  end

  def serving(**options)
    middleware(lint: false, slower_than: 0.5, **options) { |env| env["work"].call.then { [200, {}, []] } }
  end

  def request(app, &work) = app.call({ "REQUEST_METHOD" => "GET", "PATH_INFO" => "/work", "work" => work })

  { nil => 19, "60" => 60 }.each do |variable, hertz|
    it "samples fast requests at #{hertz} Hz" do
      ENV["STACKPROF_RS_BACKGROUND_FREQUENCY"] = variable
      app = serving(slower_than: 30)
      100.times { request(app) { burn(0.01) } }
      expect(samples_of(windows, endpoint: "GET /work", state: "running").sum { _1.values[:samples] })
        .to be_within(0.35 * hertz).of(hertz)
    ensure
      ENV.delete("STACKPROF_RS_BACKGROUND_FREQUENCY")
    end
  end

  it "gives a slow request exact sums from its first moment, and stacks for most of its time" do
    app = serving
    cpu = wall = nil
    request(app) { nil }
    request(app) do
      before = cpu_now
      wall = wall_time_of { [first_job(0.02), wait_for_service(0.02), second_job(0.3), wait_for_service(0.2)] }
      cpu = cpu_now - before
    end
    profile, = stored
    expect(profile.total(:cpu) / 1e9).to be_within(0.003).of(cpu)
    expect(profile.total(:wall) / 1e9).to be_within(0.003).of(profile.duration).and be >= wall
    expect(seconds_of(profile, :wall, state: "blocked")).to be >= 0.2
    expect(seconds_of(profile, :wall, leaf: "(unsampled)")).to be < 0.15 * wall
    expect(seconds_of(profile, :cpu, under: "second_job")).to be_within(0.05).of(0.3)
    expect(profile.stats[:samples]).to be > 40
  end

  it "keeps a short first phase from outweighing what follows it" do
    app = serving(slower_than: 0.4, background_frequency: 5)
    4.times { request(app) { [first_job(0.03), second_job(0.4)] } }
    expect(stored.map { seconds_of(_1, :cpu, under: "second_job") }).to all(be > 0.3)
  end

  it "reports a busy server's templates only once a request is on its way to being slow, and says so" do
    skip_without("active_support")
    require "active_support"
    require "active_support/notifications"
    skip "Rails can skip a subscriber from 7.1 on" if ActiveSupport.version < Gem::Version.new("7.1")

    render = ->(kind, name) { ActiveSupport::Notifications.instrument("#{kind}.action_view", identifier: name) { 1 } }
    app = serving
    hide_const("Rails")
    200.times { request(app) { nil } }
    request(app) do
      render.call(:render_template, "early")
      render.call(:render_partial, "every partial is counted")
      sleep 0.55
      render.call(:render_template, "late")
    end
    profile, = stored
    expect(profile.spans.select { _1.kind == "view" }.map { _1.attributes[:name] })
      .to eq(["every partial is counted", "late"])
    expect(profile.stats[:notes]).to include(/Templates and cache calls that began in the first 65 ms/)
  end
end

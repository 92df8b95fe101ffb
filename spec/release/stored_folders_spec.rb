# frozen_string_literal: true

require "cgi/escape"
require "fileutils"

# Commit 818da77 wrote these folders, from a small Rails 6.1 app on Ruby 3.1. Never write them again. The sums of
# samples here are those that `go tool pprof` reads.
RSpec.describe "Folders that the first release stored" do
  include_context "with a Rack stack"

  let(:request_id) { "20261229T085815-403925-6c32978b" }
  let(:job_id) { "20261229T085815-568915-373ba06c" }

  # A copy, because the middleware prunes old files when it writes. It writes only after a request that it counts.
  before { FileUtils.cp_r("#{ROOT}/spec/fixtures/first_release/.", ".") }

  def read(id) = Profiler::Profile.read("profiles/#{id}.pb.gz")

  def page(path) = get("/profiler#{path}").tap { expect(_1.status).to eq(200) }.body

  def words_of(path) = CGI.unescapeHTML(page(path).gsub(/<[^>]*>/, " ")).squeeze(" ")

  def command(*arguments) = stackprof_rs(*arguments).tap { expect(_1.status).to be_success, _1.err }.out

  it "opens a request as a Capture" do
    capture = Profiler::Capture.new(read(request_id))
    expect(capture).to have_attributes(name: "OrdersController#index", elapsed: 0.204299536,
                                       started_at: Time.utc(2026, 12, 29, 8, 58, 15.198561876r),
                                       cause: include("199 ms", "OrdersController#charge"),
                                       breakdown: include(running: 0.005213534, blocked: 0.199086002))
    expect(capture.profile.metadata).to include(method: "GET", path: "/orders", status: 200,
                                                counters: include(cpu_time_ns: 4_176_108, allocations: 1094))
    sql = { name: "Order Load", sql: 'SELECT "orders".* FROM "orders" WHERE (customer = ?)' }
    expect(capture.profile.spans)
      .to include(have_attributes(kind: "sql", duration: 0.000292276, attributes: include(sql)),
                  have_attributes(kind: "controller", duration: 0.202151582))
  end

  it "gives a request the findings that its data supports, and nil for what it lacks" do
    capture = Profiler::Capture.new(read(request_id))
    expect(capture).to have_attributes(
      findings: [have_attributes(kind: :sleep, seconds: 0.199086002)], queued: nil, preempted: nil,
      queries: include(have_attributes(sql: /FROM "orders"/, calls: 1, seconds: 0.000292276, file: nil, line: nil))
    )
  end

  it "opens a job as a Capture" do
    expect(Profiler::Capture.new(read(job_id)))
      .to have_attributes(name: "ReportJob", elapsed: 0.153277432, cause: include("150 ms", "ReportJob#perform"),
                          profile: have_attributes(metadata: include(queue: "default", job_id: /\A8989af76-/)))
  end

  it "shows the captures in the dashboard" do
    middleware
    expect(words_of("/")).to include("ReportJob", "153 ms", "OrdersController#index", "GET /orders", "204 ms")
    { request_id => 204_299_536, job_id => 153_277_432 }.each do |id, wall_ns|
      expect(page("/captures/#{id}")).to include("<title>", read(id).metadata[:name])
      expect(parse(page("/captures/#{id}.pb.gz")).total(:wall)).to eq(wall_ns)
    end
  end

  it "shows the endpoints in the dashboard" do
    middleware
    expect(words_of("/endpoints")).to match(/OrdersController#show 3 .*23\.8 ms.* 30\.5 ms/)
      .and match(/OrdersController#index 1 .*4\.2 ms.* 204 ms/).and match(/ReportJob 1 .*153 ms/)
    expect(page("/endpoints/profile?name=ReportJob")).to include("<title>", "ReportJob")
    expect(parse(page("/endpoints/profile.pb.gz?name=OrdersController%23index")).total(:wall)).to eq(198_249_542)
  end

  it "adds new captures to the old, by either way of asking" do
    middleware
    addresses = [get("/?profile=1"), get("/", HTTP_X_PROFILE: "1")].map { _1["x-profile-url"] }
    expect(addresses.map { get(_1).status }).to eq([200, 200])
    expect(page("/")).to include(request_id, job_id, *addresses.map { File.basename(_1) })
  end

  it "serves the routes for pprof" do
    memory = Profiler.capabilities.values_at(:allocations, :heap).all?
    middleware(heap: memory)
    routes = %w[profile?seconds=1 allocs?seconds=1 heap heap?gc=1].first(memory ? 4 : 1)
    expect(routes.map { parse(page("/pprof/#{_1}")).metrics })
      .to match(%i[cpu alloc_objects inuse_space inuse_space].first(routes.size).map { include(_1) })
  end

  it "opens the capture folder on the command line" do
    expect(command("report", "profiles")).to include("OrdersController#charge", "ReportJob#perform")
    command("merge", "-o", "all.pb.gz", "profiles")
    expect(Profiler::Profile.read("all.pb.gz").total(:wall)).to eq(204_299_536 + 153_277_432)
  end

  it "opens the continuous folder on the command line" do
    expect(command("report", "continuous")).to include("301.2 ms", "Object#import", "Object#export")
    command("merge", "-o", "all.pb.gz", "--since", "2026-12-29T08:58Z", "--until", "2026-12-29T08:59Z", "continuous")
    whole = Profiler::Profile.read("all.pb.gz")
    expect(whole.total(:cpu)).to eq(200_338_704 + 100_882_798)
    expect(whole.labels).to include(service: ["shop"], version: ["v1"], host: ["web-1"],
                                    endpoint: contain_exactly("ImportJob", "ExportJob"))
    expect(command("report", "--label", "endpoint=ExportJob", "continuous").scan(/Object#..port/))
      .to eq(["Object#export"])
    expect(command("diff", *Dir["continuous/*"])).to include("Object#import", "Object#export")
    command("view", "--no-open", "-o", "all.html", "continuous")
    expect(File.size("all.html")).to be_positive
  end
end

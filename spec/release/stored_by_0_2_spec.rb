# frozen_string_literal: true

require "fileutils"
require "json"

# Version 0.2.0 wrote these files: a Rack app with ActiveRecord on Ruby 3.1, and jobs on Ruby 4.0. They have the fields
# and columns that the first release's lack. Never write them again. The totals are those that `go tool pprof` reads.
RSpec.describe "Files that version 0.2.0 stored" do
  include_context "with a Rack stack"

  before { FileUtils.cp_r("#{ROOT}/spec/fixtures/release_0_2/.", ".") }

  def read(pattern) = Profiler::Profile.read(Dir["**/*#{pattern}.pb.gz"].first)

  def facts(path)
    middleware
    JSON.parse(get("/profiler#{path}?format=json").body, symbolize_names: true)
  end

  it "opens a request with its queue time and its queries' line" do
    expect(Profiler::Capture.new(read("aad947aa"))).to have_attributes(
      name: "GET /orders", elapsed: 0.079685471, queued: 0.029641984, preempted: 0.000009366,
      queries: [have_attributes(calls: 600, seconds: 0.007697015, file: "/srv/shop/app.rb", line: 15)],
      findings: include(have_attributes(kind: :n_plus_one, count: 600, line: 15))
    )
  end

  it "opens a job with the one that held it up, and that one unfinished" do
    culprit = have_attributes(name: "CrunchJob", file: "/srv/shop/job.rb", line: 4, seconds: 0.296211988)
    expect(read("8ce29dd4").findings).to match([have_attributes(kind: :gvl_wait, seconds: 0.300029715, culprit:)])
    expect(read("6b06368f").metadata).to include(name: "CrunchJob", unfinished: true)
    expect(read("6b06368f").total(:wall)).to eq(1_020_555_996)
  end

  it "lists the captures in the dashboard" do
    expect(facts("/")[:captures].map { _1.values_at(:name, :elapsed, :queued, :unfinished) })
      .to eq([["ImportJob", 0.303523967, nil, nil], ["CrunchJob", 1.020555996, nil, true],
              ["GET /orders", 0.079685471, 0.029641984, nil]])
  end

  it "shows the endpoints' percentiles, queries and queue time" do
    expect(facts("/endpoints")[:endpoints]).to include(
      include(name: "GET /orders", requests: 1, queries_per_request: 600, queued_per_request: 0.029641984),
      include(name: "GET /orders/:id", requests: 25, p50: 0.00014848, wall: 0.00531599, queued_per_request: nil),
      include(name: "ImportJob", gvl_wait: 0.300043273, queries_per_request: nil, unwritten: 0)
    )
  end

  it "shows the workers' memory, and keeps the lines that the dashboard shows only for running workers" do
    expect(facts("/memory")[:workers]).to include(include(rss: 51_302_400, heap: 25_568_348, followed: 228_954))
    expect(read("4379d283").metadata[:memory][:lines]).to include(["app.rb:16", 119_026])
  end

  it "opens a continuous window with its counts of requests" do
    window = read("01ecd270")
    expect([window.total(:wall), window.stats[:requests]])
      .to eq([267_093_294, { "GET /orders" => 1, "GET /orders/:id" => 25 }])
  end

  it "opens a memory profile" do
    memory = read("memory")
    expect(%i[alloc_objects inuse_objects inuse_space].map { memory.total(_1) }).to eq([221, 110, 5000])
    expect(memory.stats).to include(rss: 51_265_536, heap: 25_486_053)
  end
end

# frozen_string_literal: true

require "json"
require_relative "../support/allocating"

RSpec.describe "Memory in the dashboard", :linux, :any_ruby do
  include_context "with memory profiles"
  include_context "with a Rack stack"

  let(:apple) { Allocating::Apple }

  it "ranks endpoints by allocations, if they are counted" do
    middleware(allocations: :exact) { |env| [200, text_headers, [apples(env["PATH_INFO"].size * 10_000).to_s]] }
    %w[/a /a /a /a /longer /longer].each { get(_1) }
    page = get("/profiler/endpoints?sort=allocations").body
    expect(page.scan(%r{>GET (?:/|&#x2F;)(\w+)<}).flatten).to eq(%w[longer a])
    expect(page.scan(/(\d+),\d{3} each/).flatten).to eq(%w[70 20])
    expect(objects_of(parse(get("/profiler/endpoints/profile.pb.gz?name=GET+/a").body), apple)).to eq(80_000)
  end

  it "samples allocations for a scraper, and says how to get the heap" do
    middleware
    get("/")
    expect(get("/profiler/endpoints").body).not_to include("Allocations")
    expect(get("/profiler/pprof/heap")).to have_attributes(status: 409, body: /heap: true/)
    expect(get("/profiler/pprof/allocs?seconds=x").status).to eq(400)
    expect(%w[heap allocs].map { get("/profiler/pprof/#{_1}", HTTP_X_STRANGER: "1").status }).to all(eq(403))
    worker = Thread.new { loop { apples(1000) && sleep(0.01) } }
    profile = parse(get("/profiler/pprof/allocs?seconds=1").body)
    expect(profile.default_metric).to eq(:alloc_objects)
    expect(objects_of(profile, apple)).to be_positive
  ensure
    worker&.kill&.join
  end

  it "serves the live heap, by endpoint" do
    kept = []
    middleware(heap: true) { [200, text_headers, [kept.concat(kept_apples(20_000)).size.to_s]] }
    get("/leak")
    profile = parse(get("/profiler/pprof/heap?gc=1").body)
    expect(profile.default_metric).to eq(:inuse_space)
    expect(objects_of(profile, apple, :inuse_objects, endpoint: "GET /leak")).to be_within(5).percent_of(kept.size)
  end

  def memory_facts = JSON.parse(get("/profiler/memory?format=json&gc=1").body)

  def resident_bytes = File.read("/proc/self/status")[/^VmRSS:\s*(\d+)/, 1].to_i * 1024

  it "shows each worker's RSS over time, and says how to get lines" do
    middleware
    expect(get("/profiler/memory").body).to include("No worker has served")
    get("/")
    Process.wait(fork { get("/") && middlewares.last.flush && exit!(0) })
    expect(get("/profiler/memory").body).to include("heap: true", "<polygon")
    workers = memory_facts["workers"]
    expect(workers.map { _1["pid"] }).to eq([Process.pid, Process.last_status.pid])
    expect(workers.first).to include("rss" => be_within(10).percent_of(resident_bytes), "heap" => nil,
                                     "rss_over_time" => have_attributes(size: be >= 3))
  end

  it "puts the line that goes on growing before one that only filled a cache" do
    kept = []
    cache = -> { kept << ("c" * 9_000_000) }
    leak = -> { kept << ("l" * 1_000_000) }
    middleware(heap: true) { |env| [200, text_headers, [(env["PATH_INFO"] == "/leak" ? leak : cache).call && ""]] }
    get("/cache")
    expect(memory_facts["lines"].first).to include("holds" => be_within(1).percent_of(9e6), "grown" => nil)
    4.times { get("/leak") }
    expect(memory_facts["lines"].first).to include("line" => end_with(":#{leak.source_location.last}"),
                                                   "grown" => be_within(1).percent_of(4e6))
  end
end

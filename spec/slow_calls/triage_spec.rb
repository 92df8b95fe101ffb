# frozen_string_literal: true

require "json"

RSpec.describe "Triage in the dashboard" do
  include_context "with a Rack stack"

  def json(path, query = "") = JSON.parse(get("/profiler#{path}?format=json&#{query}").body, symbolize_names: true)

  def captures(query = "") = json("/", query)[:captures]

  def notices = json("/")[:notices]

  def now = Process.clock_gettime(Process::CLOCK_MONOTONIC)

  it "filters, searches and sorts captures by the address, and marks those that were asked for" do
    middleware
    get("/a?sleep=0.4", HTTP_X_REQUEST_ID: "Ticket-1")
    get("/b?sleep=0.11")
    get("/a/fast?profile=1")
    paths = ->(query) { captures(query).map { _1[:path] } }
    expect(paths.call("")).to eq(%w[/a/fast /b /a])
    expect(["sort=elapsed", "endpoint=GET+/b", "kind=sleep", "q=/A", "q=ticket-1", "q=%FF", "kind=http"].map(&paths))
      .to eq([%w[/a /b /a/fast], %w[/b], %w[/b /a], %w[/a/fast /a], %w[/a], [], []])
    expect(captures.map { _1[:asked_for] }).to eq([true, nil, nil])
    expect(json("/")).to include(version: 1, captures: include(include(:id, name: "GET /a", cause: /in sleep/,
                                                                            elapsed: be >= 0.4, started_at: /Z\z/)))
  end

  it "pages through all captures" do
    middleware(slower_than: 0)
    6.times { 10.times { get("/") } && middlewares.last.flush }
    pages = ["page=1", "page=2", "page=99", "page=x"].map { |query| captures(query).map { _1[:id] } }
    expect(pages.map(&:size)).to eq([50, 10, 10, 50])
    expect(pages.first(2).flatten.uniq.size).to eq(60)
  end

  it "groups findings by kind and line, most time first, with the worst capture" do
    middleware do |env|
      env["PATH_INFO"] == "/work" ? burn(0.12) : sleep(env["QUERY_STRING"].to_f)
      [200, text_headers, ["ok"]]
    end
    %w[/work /a?0.15 /b?0.4].each { get(_1) }
    problems = json("/problems")[:problems]
    expect(problems.first).to include(kind: "sleep", file: __FILE__, captures: 2, seconds: be_between(0.5, 2),
                                      endpoints: ["GET /b", "GET /a"], remedy: /sleep/, worst: include(name: "GET /b"))
    expect(problems.map { _1[:kind] }).to include("hot_code")
    expect(json("/captures/#{problems.first[:worst][:id]}"))
      .to include(version: 1, findings: include(include(kind: "sleep")), queries: [], breakdown: include(:blocked))
  end

  it "gives percentiles over all workers to within 2% of the clocks" do
    inside = nil
    middleware(slower_than: 60, lint: false) do |env|
      began = now
      sleep env["QUERY_STRING"].to_f
      inside = now - began
      [200, text_headers, []]
    end
    timed = lambda do |seconds|
      began = now
      get("/?#{seconds}")
      [inside, now - began]
    end
    File.write("times", "[]")
    worker = fork do
      File.write("times", JSON.generate(Array.new(10) { timed.call(0.002 * (_1 + 1)) }))
      middlewares.last.flush
      exit!(0)
    end
    times = Array.new(10) { timed.call(0.02 + (0.005 * _1)) }
    Process.wait(worker)
    least, most = (times + JSON.parse(File.read("times"))).transpose.map(&:sort)
    bounds = { p50: 9, p95: 18, p99: 19 }.transform_values { be_between(0.98 * least[_1], 1.02 * most[_1]) }
    expect(json("/endpoints")[:endpoints]).to match([include(requests: 20, queries_per_request: nil, **bounds)])
  end

  it "says that captures cannot be written, and not that nothing was slow" do
    File.write("profiles", "")
    middleware
    get("/?sleep=0.11")
    ["", "/problems", "/endpoints"].each do |path|
      expect(get("/profiler#{path}").body).to include("cannot be written").and(satisfy { !_1.include?("Nothing has") })
    end
  end

  it "says how many captures were skipped and deleted" do
    middleware(slower_than: 0, max_per_minute: 5, keep: 2)
    8.times { get("/") }
    expect(notices).to match([/skipped 3 slow requests/, /At least 3 captures had to be deleted/])
  end

  it "links back from a deleted capture, and names downloads for their endpoint" do
    middleware
    get("/cart/items?sleep=0.11")
    id = captures.first[:id]
    downloads = ["captures/#{id}.pb.gz", "endpoints/profile.pb.gz?name=GET+/cart/items"]
    expect(downloads.map { get("/profiler/#{_1}")["content-disposition"] }).to all(include('filename="GET-cart-items-'))
    File.rename("profiles/#{id}.pb.gz", "gone")
    expect(get("/profiler/captures/#{id}")).to have_attributes(status: 404, body: include("deleted", "Back to"))
  end

  it "quotes a line only until its file is changed" do
    File.write("cart.rb", "def slow_cart = sleep(0.11) # as it was\n")
    load "./cart.rb"
    middleware { [200, text_headers, [slow_cart.to_s]] }
    get("/")
    address = "/profiler/captures/#{captures.first[:id]}"
    expect(get(address).body).to include("as it was")
    File.write("cart.rb", "innocent = 1\n")
    File.utime(0, 0, "cart.rb")
    expect(get(address).body).not_to include("innocent", "as it was")
  end

  it "sends Server-Timing only when it is on, and only to whom it authorizes" do
    middleware
    expect(get("/")["server-timing"]).to be_nil
    headers = { **text_headers, "server-timing" => "own;dur=1" }
    middleware(server_timing: true, lint: false) { [200, headers, [burn(0.02).to_s]] }
    times = get("/")["server-timing"].scan(/(\w+);dur=([\d.]+)/).to_h.transform_values(&:to_f)
    expect(times).to include("own" => 1, "cpu" => be_between(15, times["total"] + 1))
    expect(get("/", HTTP_X_STRANGER: "1")["server-timing"]).to eq("own;dur=1")
  end
end

# frozen_string_literal: true

RSpec.describe "The dashboard" do
  include_context "with a Rack stack"

  let(:routes) { ["", "/endpoints", "/captures/x", "/pprof/profile?seconds=1"].map { |path| "/profiler#{path}" } }

  it "lists slow requests with their cause, and serves each for the viewer and for pprof" do
    middleware
    expect(get("/profiler").body).to include("Nothing has been slow")
    get("/checkout?sleep=0.15")
    page = get("/profiler/")
    expect(page.body).to match(/\d+ ms in sleep, from .*wait_for_service/)
    expect(page["content-security-policy"]).to include("default-src 'none'")

    link = page.body[/href="([^"]*captures[^"]*)"/, 1].gsub("&#x2F;", "/")
    expect(get(link)).to have_attributes(status: 200, content_type: /html/, body: include("GET /checkout"))
    File.binwrite("slow.pb.gz", get("#{link}.pb.gz").body)
    expect(go_top(:wall, "slow.pb.gz").keys).to include("Kernel#sleep")
    expect(get(link, verb: "HEAD")).to have_attributes(status: 200, body: "")
    expect(get("/profiler", verb: "POST").status).to eq(405)
    expect(get("/profilers").body).to eq("ok")
  end

  it "ranks endpoints over all requests, each with its own samples" do
    middleware(slower_than: 60) { |env| [200, text_headers, [send(env["PATH_INFO"][1..], 0.15).to_s]] }
    { first_job: 4, second_job: 2, wait_for_service: 5 }.each { |job, count| count.times { get("/#{job}") } }
    ranking = ->(query) { get("/profiler/endpoints#{query}").body.scan(%r{>GET (?:/|&#x2F;)(\w+)<}).flatten }
    expect(ranking.call("")).to eq(%w[first_job second_job wait_for_service])
    expect(ranking.call("?sort=requests")).to eq(%w[wait_for_service first_job second_job])

    profile = parse(get("/profiler/endpoints/profile.pb.gz?name=GET+/first_job").body)
    expect(seconds_of(profile, :cpu, under: "first_job")).to be_within(0.08).of(0.6)
    expect(samples_of(profile, under: "second_job")).to be_empty
    expect(get("/profiler/endpoints/profile?name=GET+/first_job").status).to eq(200)
  end

  it "lets an authorized request ask for its own profile" do
    middleware(mount_at: "/ops/profiles/", slower_than: 60)
    urls = [get("/a?b=1&profile=1"), get("/a", HTTP_X_PROFILE: "1")].map { |response| response["x-profile-url"] }
    expect(urls.map { |url| get(url).status }).to eq([200, 200])
    others = [get("/a?profile=1", HTTP_X_STRANGER: "1"), get("/a?my_profile=1"), get("/a?profile=12")]
    expect(others.map { |response| [response.body, response["x-profile-url"]] }).to all(eq(["ok", nil]))
    expect(stored.size).to eq(2)
  end

  it "samples such a request more closely, and only that one", :linux, :perf do
    middleware(slower_than: 0) { [200, text_headers, [burn(0.1).to_s]] }
    ["/?profile=1", "/"].each { |path| get(path) }
    expect(stored.map { |profile| profile.stats[:frequency] }).to match([be > 700, be < 400])
  end

  it "profiles the process for a scraper, with numbers clamped" do
    middleware
    worker = Thread.new { loop { first_job(0.01) } }
    profile = parse(get("/profiler/pprof/profile?seconds=0").body)
    expect(profile.duration).to be >= 1
    expect(samples_of(profile, under: "first_job")).not_to be_empty
    expect(%w[-1 NaN 1e9 %00].map { |text| get("/profiler/pprof/profile?seconds=#{text}").status }).to all(eq(400))
  ensure
    worker&.kill&.join
  end

  it "is closed without authorize, and to whom it refuses" do
    middleware
    expect(routes.map { |path| get(path, HTTP_X_STRANGER: "1").status }).to all(eq(403))
    middleware(authorize: nil)
    expect(routes.map { |path| get(path, REMOTE_ADDR: "127.0.0.1").status }).to all(eq(403))
  end

  it "is open to loopback in Rails' development environment, but not through a proxy" do
    stub_const("Rails", double(env: double(development?: true)))
    middleware(authorize: nil)
    expect(%w[127.0.0.1 ::1].map { |address| get("/profiler", REMOTE_ADDR: address).status }).to eq([200, 200])
    expect(get("/profiler", REMOTE_ADDR: "172.17.0.1", HTTP_X_FORWARDED_FOR: "127.0.0.1"))
      .to have_attributes(status: 403, body: include("config.stackprof_rs.authorize", '"172.17.0.1"'))
    expect(get("/profiler", REMOTE_ADDR: "127.0.0.1", HTTP_X_FORWARDED_FOR: "192.0.2.1").status).to eq(403)
    expect(get("/profiler", REMOTE_ADDR: "127.0.0.1", HTTP_FORWARDED: "for=192.0.2.1").status).to eq(403)
  end

  it "says so when a worker hangs up before it has been asked what is running", :linux do
    middleware
    get("/")
    connection = Profiler.const_get(:Live)::Connection
    allow(connection).to receive(:open).and_raise(Errno::EPIPE)
    expect(get("/profiler/running").body).to include("Process #{Process.pid} did not answer")
    allow(connection).to receive(:open).and_raise(Errno::ECONNREFUSED)
    expect(get("/profiler/running").body).not_to include("did not answer")
  end

  it "does not let an id name a path, and skips a damaged file" do
    middleware
    Profiler.profile(out: "secret.pb.gz") { nil }
    get("/?sleep=0.11")
    stored
    File.write("profiles/20200101T000000-000000-00000000.pb.gz", "damaged")
    paths = %w[../secret.pb.gz ..%2Fsecret.pb.gz %00 20200101T000000-000000-00000000 20200101T000000-000000-0000000a]
    expect(paths.map { |id| get("/profiler/captures/#{id}").status }).to all(eq(404))
    expect(get("/profiler").body.scan("<tr>").size).to eq(2)
  end
end

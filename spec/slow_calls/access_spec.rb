# frozen_string_literal: true

RSpec.describe "Who counts as local" do
  include_context "with a Rack stack"

  before { stub_const("Rails", double(env: double(development?: true))) }

  let(:headers) do
    %w[Client-IP X-Client-IP CF-Connecting-IP CF-Connecting-IPv6 True-Client-IP X-Real-IP Fastly-Client-IP Fly-Client-IP
       X-Cluster-Client-IP X-Azure-ClientIP X-Envoy-External-Address CloudFront-Viewer-Address X-Remote-Addr
       X-Forwarded-For X-Original-Forwarded-For Forwarded-For X-Forwarded].map { "HTTP_#{_1.upcase.tr("-", "_")}" }
  end

  # Whether it may see the dashboard, and whether it may ask for a profile, which must agree.
  def admitted?(from, env = {})
    env = { REMOTE_ADDR: from, **env }
    has_url = get("/?profile=1", **env).headers.key?("X-Profile-Url")
    expect(get("/profiler", **env).status).to eq(has_url ? 200 : 403)
    has_url
  end

  it "is nobody whom a proxy on loopback reports from elsewhere, under any header" do
    middleware(authorize: nil)
    expect(headers.select { admitted?("127.0.0.1", _1 => "192.0.2.1") }).to be_empty
    values = ["127.0.0.1, 192.0.2.1", "192.0.2.1, ::1", "192.0.2.1:80", "unknown", "\xFF".b, "for=::1, 192.0.2.1"]
    expect(values.select { admitted?("127.0.0.1", HTTP_X_FORWARDED_FOR: _1) }).to be_empty
    expect(admitted?("::1", HTTP_FORWARDED: 'for=127.0.0.1, proto=https;For="[2001:db8::1]:80"')).to be(false)
  end

  it "includes loopback behind a proxy on loopback" do
    middleware(authorize: nil)
    env = { **headers.to_h { [_1, "127.0.0.1:5000"] }, HTTP_FORWARDED: 'for="[::1]:80";host=a.test', HTTP_X_SKIP: "1" }
    expect(admitted?("::1", env)).to be(true)
  end

  { "a container's host" => ["172.17.0.1", {}],
    "a visitor behind a proxy" => ["127.0.0.1", { HTTP_X_FORWARDED_FOR: "192.0.2.1" }] }.each do |who, (from, env)|
    it "takes in #{who}, and nobody else, by the rule that the refusal suggests" do
      middleware(authorize: nil)
      rule = get("/profiler", REMOTE_ADDR: from, **env).body[/authorize = (.*)/, 1]
      middleware(authorize: eval(rule)) # rubocop:disable Security/Eval
      expect([admitted?(from, env), admitted?("::1")]).to all(be(true))
      expect([admitted?("192.0.2.2"), admitted?(from, HTTP_X_FORWARDED_FOR: "192.0.2.1, 192.0.2.2"),
              admitted?(from, **env, HTTP_CLIENT_IP: "192.0.2.2")]).to all(be(false))
    end
  end

  it "takes in ranges, and refuses a list of other things" do
    middleware(authorize: Profiler::Middleware.local_requests(also: ["10.0.0.0/8"]))
    expect(%w[10.1.2.3 ::ffff:10.1.2.3 11.0.0.1 2001:db8::1].map { admitted?(_1) }).to eq([true, true, false, false])
    expect { Profiler::Middleware.local_requests(also: ["host"]) }.to raise_error(ArgumentError, /not "host"/)
  end
end

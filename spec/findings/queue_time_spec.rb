# frozen_string_literal: true

RSpec.describe "Queue time" do
  include_context "with a Rack stack"

  def stamp(seconds_ago) = Time.now.to_f - seconds_ago

  def queued = stored.map { Profiler::Capture.new(_1).queued }

  it "is read in each unit, counts toward slower_than, and is no part of elapsed" do
    middleware(slower_than: 5)
    get("/", HTTP_X_REQUEST_START: "t=#{stamp(8)}")
    get("/", HTTP_X_REQUEST_START: (stamp(8) * 1e3).to_i.to_s)
    get("/", HTTP_X_QUEUE_START: "t=#{(stamp(8) * 1e6).to_i}")
    expect(queued).to match([be_between(8, 9)] * 3)
    capture = Profiler::Capture.new(stored.last)
    expect(capture).to have_attributes(elapsed: be < 1, cause: /\A8\.\d+ s in the queue before the server took/)
    expect(capture.findings.first).to have_attributes(kind: :queued, share: be_between(0.8, 1), file: nil)
    expect(get("/profiler").body).to match(/after 8\.\d+ s in the queue/)
  end

  it "is nil for a header that is missing or cannot be true" do
    middleware(slower_than: 0)
    headers = ["", "t=0", "soon", "-1", "9" * 5000, "\xFF".b, stamp(-60).to_s, stamp(3600).to_s]
    [{}, *headers.map { { HTTP_X_REQUEST_START: _1 } }].each { get("/", **_1) }
    expect(queued).to eq([nil] * 9)
  end

  it "leaves out a slow upload, and can be switched off" do
    middleware(slower_than: 0)
    get("/", HTTP_X_REQUEST_START: stamp(8).to_s, "puma.request_body_wait": 6000)
    middleware(slower_than: 0, queue_time: false)
    get("/", HTTP_X_REQUEST_START: stamp(8).to_s)
    expect(queued).to match([be_between(2, 3), nil])
  end

  it "cannot be forged to use up the captures that slow requests need" do
    middleware(slower_than: 0.5, max_per_minute: 8)
    20.times { get("/forged", HTTP_X_REQUEST_START: stamp(30).to_s) }
    get("/slow?sleep=0.6")
    expect(stored.map { _1.metadata[:path] }.tally).to match("/forged" => be_between(2, 3), "/slow" => 1)
  end
end

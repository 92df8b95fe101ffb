# frozen_string_literal: true

RSpec.describe "A request's endpoint label" do
  include_context "with a Rack stack"

  def app(**options, &) = middleware(lint: false, slower_than: 30, **options, &)

  def call(app) = app.call({ "REQUEST_METHOD" => "GET", "PATH_INFO" => "/users/1" })

  def endpoints_under(profile, method) = samples_of(profile, under: method).map { _1.labels[:endpoint] }.uniq

  it "reaches samples that were taken before the name was known, whatever kind of object the name is" do
    ["Text", :Symbol, 42, "caf\u00e9".encode("ISO-8859-1")].each do |name|
      named_late = app { |env| first_job(0.03).then { env["stackprof_rs.endpoint"] = name }.then { [200, {}, []] } }
      profile = Profiler.profile { call(named_late) }
      expect(endpoints_under(profile, "first_job")).to eq([name.to_s.encode("UTF-8")])
    end
  end

  it "takes the place of one from outside the request, and gives way to one from inside" do
    nested = app do
      first_job(0.03)
      Profiler.with_labels(endpoint: "inner") { second_job(0.03) }
      [200, {}, []]
    end
    profile = Profiler.profile { Profiler.with_labels(endpoint: "outer", tenant: "a") { call(nested) } }
    expect(%w[first_job second_job].map { endpoints_under(profile, _1) }).to eq([["GET /users/:id"], ["inner"]])
    expect(samples_of(profile, under: "first_job").map { _1.labels[:tenant] }.uniq).to eq(["a"])
  end

  it "is in a recording that ends while the request goes on, and in a watch's capture" do
    watch = Profiler.watch(slower_than: 0) { captures << _1 }
    profile = nil
    call(app { watch.measure("a") { profile = Profiler.profile { first_job(0.03) } }.then { [200, {}, []] } })
    expect(endpoints_under(profile, "first_job")).to eq(["GET /users/:id"])
    expect(captures.map(&:labels)).to eq([{ endpoint: "GET /users/:id" }])
  ensure
    watch.stop
  end

  it "is not on what the thread does after the request, even if the body is never closed" do
    unclosed = app { [200, {}, [].each] }
    profile = Profiler.profile do
      call(unclosed)
      first_job(0.03)
      call(unclosed).last.close
      second_job(0.03)
    end
    expect(%w[first_job second_job].map { endpoints_under(profile, _1) }).to eq([[nil], [nil]])
  end
end

# frozen_string_literal: true

RSpec.describe "Requests that share a thread as fibers", :in_folder do
  # Three overlap. One computes between short sleeps, one sleeps, and one is fast.
  def captures_under(prelude, serving)
    answer_of(<<~RUBY)
      #{prelude}
      require "stackprof_rs/middleware"
      def compute = 6.times { burn(0.05); sleep 0.001 }
      def nap = sleep(0.7)
      def quick = nil
      app = Profiler::Middleware.new(->(env) { send(env["PATH_INFO"][1..]); [200, {}, []] }, slower_than: 0.2, path: ".")
      #{serving} { %w[nap compute quick].each { |name| Fiber.schedule { app.call("REQUEST_METHOD" => "GET", "PATH_INFO" => "/\#{name}") } } }
      app.stop
      answer(nil)
    RUBY
    Dir["*.pb.gz"].map { Profiler::Profile.read(_1) }.to_h { [_1.metadata[:name], _1] }
  end

  def expect_kept_apart(captures)
    expect(captures.keys).to contain_exactly("GET /nap", "GET /compute")
    nap, compute = captures.values_at("GET /nap", "GET /compute")
    expect([nap, compute].map { seconds_of(_1, :cpu, under: "compute") }).to match([0, be_between(0.24, 0.4)])
    expect(nap.metadata[:counters][:cpu_time_ns]).to be < 5e7
    expect_own_findings(captures)
  end

  def expect_own_findings(captures)
    kinds = captures.transform_values { |capture| (capture.findings.map(&:kind) - [:cpu_starved]).first }
    expect(kinds).to eq("GET /nap" => :sleep, "GET /compute" => :hot_code)
  end

  before { skip "Rack is not installed for this Ruby" if Gem::Specification.find_all_by_name("rack").empty? }

  it "are kept apart under a small scheduler" do
    scheduling = "def scheduled = (Fiber.set_scheduler(SmallScheduler.new); yield; Fiber.set_scheduler(nil))"
    expect_kept_apart(captures_under(%(require "#{ROOT}/spec/support/small_scheduler"; #{scheduling}), "scheduled"))
  end

  it "are kept apart under async" do
    skip "it needs async 2, which Debian 12 and 13 lack" if Gem::Specification.find_all_by_name("async", ">= 2").empty?

    expect_kept_apart(captures_under('require "async"', "Async"))
  end
end

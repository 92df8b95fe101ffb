# frozen_string_literal: true

require_relative "../support/servers"

RSpec.describe "The middleware in the example app, under load", :exhaustive, :in_folder do
  include Servers

  before { skip_without("rails", "active_record", "sqlite3", "puma") }

  let(:actions) { { "/posts" => "index", "/search" => "search", "/export" => "export" } }
  let(:endpoints) { actions.transform_values { |action| "PostsController##{action}" } }
  let(:rackup) { "#{ROOT}/spec/support/clocked.ru" }

  def load_server(*command)
    env = { "STACKPROF_RS_ENABLED" => "1", "STACKPROF_RS_PATH" => File.expand_path("profiles"),
            "STACKPROF_RS_FREQUENCY" => "997", "CLOCK_LOG" => File.expand_path("clocks") }
    sampled = truth = nil
    outcome = serve_example(*command, rackup, env:) do
      Array.new(4) { |client| Thread.new { request_all(client) } }.each(&:join)
      sampled, truth = endpoint_shares
      check_captures
      check_scrape
    end
    expect(outcome.err).not_to include("stackprof_rs:")
    expect(sampled).to match(truth.map { be_within(3).of(_1) })
  end

  # Every 50th search is slow, so there are more of those.
  def request_all(client)
    40.times do |round|
      (round.even? ? endpoints.keys : ["/search"]).each do |path|
        fetch("#{path}?q=SECRET", "Cookie" => "a=SECRET", "X-Request-Id" => "r#{client}-#{round}-#{path[1..]}").value
      end
    end
  end

  def clocked
    File.readlines("clocks").map(&:split).map { |id, path, cpu, wall| { id:, path:, cpu: cpu.to_f, wall: wall.to_f } }
  end

  def counted = fetch("/profiler/endpoints").body.scan(%r{</a></td><td class="number">(\d+)<}).flatten.sum(&:to_i)

  def shares(values) = values.map { |value| 100.0 * value / values.sum }

  def sampled_cpu(name)
    parse(fetch("/profiler/endpoints/profile.pb.gz?#{URI.encode_www_form(name:)}").body).total(:cpu)
  end

  def clocked_cpu(path) = clocked.sum { |request| request[:path] == path ? request[:cpu] : 0 }

  def endpoint_shares
    eventually { counted == 320 && clocked.size == 320 }
    [endpoints.values.map { sampled_cpu(_1) }, endpoints.keys.map { clocked_cpu(_1) }].map { shares(_1) }
  end

  def check_captures
    slow = clocked.filter_map { |request| request[:id] if request[:wall] > 0.55 }
    profiles = Dir["profiles/*.pb.gz"].map { |file| Profiler::Profile.read(file) }
    expect(profiles.map { _1.metadata[:request_id] }).to include(*slow)
    profiles.each { |profile| check_holds_only_its_own(profile) }
    check_refreshes(profiles.select { |profile| samples_of(profile, under: "SearchIndex.refresh").any? })
  end

  def check_holds_only_its_own(profile)
    seen = profile.top(limit: nil).map(&:name) & endpoints.values
    expect(seen - [endpoints[profile.metadata[:path]]]).to be_empty
    expect(Zlib.gunzip(profile.to_pprof)).not_to include("SECRET")
  end

  def check_refreshes(profiles)
    expect(profiles.size).to be_between(2, 3)
    expect(profiles.map(&:metadata)).to all(include(name: "PostsController#search", status: 200))
    expect(profiles.first.spans.map(&:kind)).to include("controller", "sql")
    expect(causes.grep(/\Ain sleep, from .* in SearchIndex.refresh/).size).to be_between(mostly_refreshing(profiles),
                                                                                         profiles.size)
  end

  # A refresh takes 0.6 s. On a busy machine the rest of its request can take longer, and is then rightly the cause.
  def mostly_refreshing(profiles)
    ids = profiles.map { _1.metadata[:request_id] }
    clocked.count { |request| ids.include?(request[:id]) && request[:wall] < 1.2 }
  end

  def causes = fetch("/profiler").body.scan(/class="cause">[\d.]+ m?s ([^<]*)/).flatten

  # Under Unicorn the worker that is asked can serve nothing else, so these samples are another's.
  def check_scrape
    scrape = Thread.new { fetch("/profiler/pprof/profile?seconds=1").body }
    fetch("/export") while scrape.alive?
    File.binwrite("scraped.pb.gz", scrape.value)
    expect(Profiler::Profile.read("scraped.pb.gz").labels[:endpoint]).to include("PostsController#export")
    expect(go_top(:cpu, "scraped.pb.gz").keys).to include("Zlib::Deflate.deflate")
  end

  it("explains every slow request on threaded Puma") { load_server(*gem_command("puma")) }

  it "does so on clustered Puma with preload", :any_ruby do
    load_server(*gem_command("puma"), "-w", "2", "--preload")
  end

  it "does so on Unicorn" do
    skip_without("unicorn")
    File.write("unicorn.rb", "worker_processes 2\npreload_app true\nlisten '127.0.0.1:#{port}'\n")
    load_server(*gem_command("unicorn"), "-E", "none", "-c", File.expand_path("unicorn.rb"))
  end
end

# frozen_string_literal: true

require "json"

RSpec.describe "Comparing two releases", :any_ruby do
  # Each release has a folder of its own. In the second, Shop#index has moved, and one of its lines does twice the work.
  def self.release(version, header, sorting, traffic) = <<~RUBY
    #{header}
    class Shop
      def index
        Spin.for(0.001)
        Spin.for(#{sorting})
      end

      def show = Spin.for(0.001)
    end
    jobs = Profiler::JobMiddleware.new(path: "profiles")
    exporter = Profiler.continuous(to: "windows", version: "#{version}", frequency: 997, budget: 1)
    3.times do
      #{traffic}.times { %w[index show].each { |name| jobs.measure(name) { Shop.new.send(name) } } }
      jobs.measure("rare") { Spin.for(#{sorting}) }
      exporter.flush
    end
  RUBY

  releases = { "v1" => release("v1", "", 0.002, 60), "v2" => release("v2", "\n" * 7, 0.005, 20),
               "v1b" => release("v1b", "", 0.002, 20) }

  before(:context) do
    @folder = Dir.mktmpdir("stackprof_rs_spec")
    Dir.chdir(@folder) do
      FileUtils.mkdir_p(["gems/spin-1.0", *releases.keys])
      File.write("gems/spin-1.0/spin.rb", <<~RUBY)
        module Spin
          def self.cpu = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID)
          def self.for(seconds, finish = cpu + seconds) = (200.times { nil } while cpu < finish)
        end
      RUBY
      releases.each do |version, code|
        File.write("#{version}/shop.rb", code)
        answer_of("require './gems/spin-1.0/spin'; require './#{version}/shop'; answer 1")
      end
    end
  end

  after(:context) { FileUtils.rm_rf(@folder) }
  around { |example| Dir.chdir(@folder) { example.run } }

  def diff(new, *flags) = stackprof_rs("diff", "--base", "version=v1", "--new", "version=#{new}", "windows", *flags)

  def json(*arguments) = JSON.parse(diff(*arguments, "--json").out)

  def exit_with(exitstatus, err) = have_attributes(status: have_attributes(exitstatus:), err:)

  it "counts each endpoint's requests in the windows" do
    windows = Dir["windows/*"].map { Profiler::Profile.read(_1) }
    expect(windows.first.merge(windows.drop(1)).stats[:requests]).to eq("index" => 300, "show" => 300, "rare" => 9)
  end

  it "finds the endpoint that doubled under less traffic, and its line" do
    index, show, rare = json("v2")["endpoints"]
    expect(index).to include("name" => "index", "requests_before" => 180, "requests_after" => 60,
                             "before" => be_within(15).percent_of(3e6), "after" => be_within(15).percent_of(6e6))
    expect(index["lines"].first).to include("name" => "Shop#index", "file" => end_with("v2/shop.rb"), "line" => 12)
    expect([show, rare]).to match([include("growth" => be_within(0.2).of(0)), include("least_growth" => nil)])
    expect(diff("v2").out).to match(/slower +index\n.*too little data +rare\n.*Shop#index +v2.shop.rb:12\n/m)
  end

  it "fails on that endpoint, but not on a change in traffic" do
    expect(diff("v2", "--fail-over", "10")).to exit_with(1, /one request of index grew by/)
    expect(diff("v1b", "--fail-over", "10")).to exit_with(0, "")
    expect(diff("v2", "--fail-over", "10", "--label", "endpoint=rare")).to exit_with(0, /too little/)
  end

  it "divides by a request of the newer mix, by a second, or by nothing" do
    expect(json("v2")).to include("per" => "request", "after" => be_within(15).percent_of(3.5e6))
    expect(json("v2", "--per", "second")).to include("after" => be_between(1e7, 1.1e9), "endpoints" => nil)
    expect(json("v2", "--per", "none")["total"]).to be_negative
    expect(diff("v2", "--by", "gem", "-o", "change.html").out).to match(/For one average request.*spin/m)
    expect(File.read("change.html")).to include("version=v1 → version=v2, per request")
  end

  it "says what is missing" do
    expect(diff("v3")).to exit_with(1, /no profile has version=v3; version is one of v1b, v2, v1/)
    expect(diff("v2", "--until", "2020-01-01").err).to include("was taken until 2020")
    expect(stackprof_rs("diff", "--base", "a=b", "windows")).to exit_with(2, /go together/)
    expect(stackprof_rs("diff", "--base", "endpoint=show", "--new", "endpoint=index", "windows").err)
      .to include("only part of one has endpoint=show")
  end

  it "explains windows without counts" do
    old = Dir["#{ROOT}/spec/fixtures/**/continuous"].first
    expect(stackprof_rs("diff", "--per", "request", old, old)).to exit_with(1, /no request counts/)
    expect(stackprof_rs("diff", "--per", "second", old, old).out).to include("For one second")
  end
end

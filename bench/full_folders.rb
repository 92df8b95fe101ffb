# frozen_string_literal: true

require "fileutils"
require "rack"
require "rack/mock"

# Fills the middleware's folders to their default limits, from a made-up app with deep and varied stacks.
class FullFolders
  METHODS = 4000
  DEPTH = 120
  ENDPOINTS = 200
  RECORDED_WINDOWS = 40
  QUERIES = 25_000

  def self.get(middleware, path) = Rack::MockRequest.new(middleware).get(path)

  # `busy` is how many seconds of samples at 999 Hz each window has.
  def initialize(path, busy)
    @path = path
    @busy = busy
    @random = Random.new(1)
    @steps = Class.new
    METHODS.times do |id|
      file = (id % 10).zero? ? "/shop/app/part#{id % 300}.rb" : "/gems/gem#{id % 30}-1.0.0/lib/part#{id % 300}.rb"
      @steps.class_eval("def self.step#{id}(rest, &work) = rest.empty? ? work.call : send(rest.pop, rest, &work)", file) # rubocop:disable Style/EvalWithLocation
    end
    @trunks = Array.new(300) { steps(DEPTH - 8) }
  end

  def fill
    middleware = StackprofRs::Middleware.new(method(:app), path: @path, background_frequency: 999, slower_than: 2)
    RECORDED_WINDOWS.times { record_window(middleware) }
    FullFolders.get(middleware, "/slow")
    middleware.stop
    copy("#{@path}/endpoints", 2000, 16 << 20)
    copy(@path, 200, 256 << 20)
  end

  private

  def steps(count) = Array.new(count) { :"step#{@random.rand(METHODS)}" }

  def work(&) = @steps.step0(steps(2) + @trunks.sample(random: @random), &)

  def app(env)
    if env["PATH_INFO"] == "/slow"
      QUERIES.times { |id| work { StackprofRs.span("sql", sql: "SELECT a#{id % 500} FROM b") { 4000.times { nil } } } }
    else
      work { @random.rand(100..5000).times { nil } }
    end
    [200, {}, []]
  end

  # Half of the requests are for one endpoint.
  def record_window(middleware)
    finish = Bench.clock + @busy
    while Bench.clock < finish
      other = "/page#{@random.rand(ENDPOINTS).to_s.tr("0-9", "g-p")}"
      FullFolders.get(middleware, @random.rand(2).zero? ? "/main" : other)
    end
    middleware.flush
  end

  def copy(folder, most_files, most_bytes)
    originals = Dir["#{folder}/*.pb.gz"]
    files = [most_files, most_bytes * originals.size / originals.sum { File.size(_1) }].min
    (files - originals.size).times do |index|
      stamp = (Time.now.utc - 60 - (15 * index)).strftime("%Y%m%dT%H%M%S-000000")
      FileUtils.cp(originals[index % originals.size], "#{folder}/#{stamp}-00000000.pb.gz")
    end
  end
end

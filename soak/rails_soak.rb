# frozen_string_literal: true

require "json"
require "net/http"
require "tmpdir"
require_relative "gauges"

# The example app under Puma, with the middleware, export and every option, and clients that never pause within a round.
class RailsSoak
  CLIENTS = 6
  PATHS = [*["/posts", "/search?q=stack"] * 20, "/export", "/posts?profile=1", "/interrupt"].freeze
  # Each path has a cause planted in it, which the dashboard must name.
  CAUSES = { "/causes/n_plus_one" => "n_plus_one", "/causes/sleeping" => "sleep", "/causes/http" => "http" }.freeze
  COMMANDS = [%w[dump], %w[attach -d 0.5s -o attached.pb.gz], %w[top -d 0.5s]].freeze
  PAGES = %w[/profiler /profiler/problems /profiler/endpoints /profiler/running
             /profiler/pprof/profile?seconds=1].freeze
  # A full queue of captures is only the load's doing.
  UNEXPECTED = /stackprof_rs: (?!.*were not captured)|panicked/
  PUMA = 'path = Gem.bin_path("puma", "puma"); load File.exist?(path) ? path : "/usr/bin/puma"'

  def initialize(seed)
    @random = Random.new(seed)
    @port = TCPServer.open("127.0.0.1", 0) { _1.addr[1] }
    @served = 0
  end

  # Returns what went wrong.
  def run(seconds)
    Dir.mktmpdir("soak") do |folder|
      @pid = spawn(settings(folder), RbConfig.ruby, "-rlogger", "-e", PUMA, "#{__dir__}/interrupting.ru",
                   chdir: "#{__dir__}/../examples/rails_app", out: File::NULL, err: ["#{folder}/log", "a"])
      faults = [*load_for(seconds, folder), *stop]
      [*faults, *File.readlines("#{folder}/log").grep(faults.any? ? // : UNEXPECTED).first(200)]
    ensure
      Process.kill("KILL", @pid) if @pid
    end
  end

  private

  def settings(folder)
    able = StackprofRs.capabilities.slice(:allocations, :heap, :native, :scheduler)
    { enabled: true, path: "#{folder}/slow", slower_than: "50ms", keep: 20, max_per_minute: 100_000,
      frequency: 997, counters: true, to: "#{folder}/export", every: "1s", max_bytes: "8MiB", **able }
      .to_h { |name, value| ["STACKPROF_RS_#{name.upcase}", value.to_s] }
      .merge(Gauges::ENVIRONMENT, "PORT" => @port.to_s)
  end

  def load_for(seconds, folder)
    await_server
    gauges = Gauges.new(@pid)
    finish = now + seconds
    while now < finish
      round((seconds / 12.0).clamp(0.5, 5), folder)
      gauges.read
    end
    puts "  requests: #{@served}"
    gauges.faults(seconds)
  rescue StandardError => e
    ["a request failed: #{e.inspect}"]
  end

  def round(seconds, folder)
    finish = now + seconds
    clients = Array.new(CLIENTS) do
      Thread.new(Random.new(@random.rand(1 << 32))) { |random| get(PATHS.sample(random:)) while now < finish }
    end
    get(PAGES.sample(random: @random))
    system(RbConfig.ruby, "#{__dir__}/../exe/stackprof-rs", *COMMANDS.sample(random: @random), @pid.to_s,
           chdir: folder, out: File::NULL, err: ["#{folder}/log", "a"], exception: true)
    clients.each(&:join)
    check_finding(*CAUSES.to_a.sample(random: @random))
    sleep 0.3
  end

  # The queue may still be full of the load's captures, and then there is no address. A capture that is queued behind
  # them may not have been written yet.
  def check_finding(path, kind, tries = 5)
    capture = get("#{path}?profile=1").fetch("x-profile-url")
    kinds = JSON.parse(get("#{capture}?format=json").body)["findings"].map { _1["kind"] }
    raise "#{path} has the findings #{kinds}, and not #{kind}" unless kinds.include?(kind)
  rescue KeyError, Net::HTTPClientException
    (tries -= 1).positive? ? retry : raise
  end

  def get(path)
    Net::HTTP.start("127.0.0.1", @port, nil) { |http| http.get(path).tap(&:value) }.tap { @served += 1 }
  end

  def await_server(deadline = now + 120)
    get("/posts")
  rescue Errno::ECONNREFUSED
    now < deadline ? sleep(0.2) : raise
    retry
  end

  def stop
    Process.kill("INT", @pid)
    status = Process.detach(@pid).join(60)&.value or return "it did not exit within 60 s"

    @pid = nil
    "it ended with #{status}" unless status.success?
  end

  def now = Process.clock_gettime(Process::CLOCK_MONOTONIC)
end

# frozen_string_literal: true

require "net/http"
require "tmpdir"
require_relative "gauges"

# The example app under Puma, with the middleware, export and every option, and clients that never pause within a round.
class RailsSoak
  CLIENTS = 6
  PATHS = [*["/posts", "/search?q=stack"] * 20, "/export", "/posts?profile=1"].freeze
  PAGES = %w[/profiler /profiler/problems /profiler/endpoints /profiler/running
             /profiler/pprof/profile?seconds=1].freeze
  # A full queue of captures is only the load's doing.
  UNEXPECTED = /stackprof(?!.*were not captured)/i
  PUMA = 'path = Gem.bin_path("puma", "puma"); load File.exist?(path) ? path : "/usr/bin/puma"'

  def initialize(seed)
    @random = Random.new(seed)
    @port = TCPServer.open("127.0.0.1", 0) { _1.addr[1] }
    @served = 0
  end

  # Returns what went wrong.
  def run(seconds)
    Dir.mktmpdir("soak") do |folder|
      @pid = spawn(settings(folder), RbConfig.ruby, "-rlogger", "-e", PUMA,
                   chdir: "#{__dir__}/../examples/rails_app", out: File::NULL, err: "#{folder}/log")
      faults = [*load_for(seconds), *stop]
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

  def load_for(seconds)
    await_server
    gauges = Gauges.new(@pid)
    finish = now + seconds
    round((seconds / 12.0).clamp(0.5, 5)) && gauges.read while now < finish
    puts "  requests: #{@served}"
    gauges.faults(seconds)
  rescue StandardError => e
    ["a request failed: #{e.inspect}"]
  end

  def round(seconds)
    finish = now + seconds
    clients = Array.new(CLIENTS) do
      Thread.new(Random.new(@random.rand(1 << 32))) { |random| get(PATHS.sample(random:)) while now < finish }
    end
    get(PAGES.sample(random: @random))
    clients.each(&:join)
    sleep 0.3
  end

  def get(path)
    Net::HTTP.start("127.0.0.1", @port, nil) { |http| http.get(path).value }
    @served += 1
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

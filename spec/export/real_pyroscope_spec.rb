# frozen_string_literal: true

require "json"
require "securerandom"
require_relative "../support/servers"

# SPEC_PYROSCOPE_URL names a server of your own. SPEC_PYROSCOPE_RESTART is a command that stops and starts it.
RSpec.describe "A real Pyroscope server", :exhaustive, :in_folder do
  include Servers

  let(:url) { ENV.fetch("SPEC_PYROSCOPE_URL") { skip "SPEC_PYROSCOPE_URL names no server" } }
  let(:service) { "spec_#{SecureRandom.hex(4)}" }
  let(:types) do
    { cpu: "process_cpu:cpu:nanoseconds:cpu:nanoseconds", wall: "wall:wall:nanoseconds:cpu:nanoseconds",
      alloc_objects: "memory:alloc_objects:count:space:bytes", inuse_objects: "memory:inuse_objects:count:space:bytes" }
  end

  def total(metric, **labels)
    selector = { service_name: service, **labels }.map { |name, value| "#{name}=#{value.to_json}" }.join(",")
    now = Time.now.to_i * 1000
    query = { profileTypeID: types[metric], labelSelector: "{#{selector}}", start: now - 900_000, end: now + 60_000 }
    reply = Net::HTTP.post(URI("#{url}/querier.v1.QuerierService/SelectMergeStacktraces"), query.to_json,
                           "content-type" => "application/json")
    JSON.parse(reply.tap(&:value).body).dig("flamegraph", "total").to_i
  end

  # A new server takes a minute or two to make its first uploads searchable.
  def expect_total(truth, metric, **labels)
    150.times.find { total(metric, **labels) > 0.99 * truth || !sleep(1) }
    puts "#{metric} #{labels}: #{(100.0 * total(metric, **labels) / truth).round(2)}% of the truth"
    expect(total(metric, **labels)).to be_within(1).percent_of(truth)
  end

  # An exact recording makes the exporter's counts exact too.
  def exporting(options)
    "Profiler.start(allocations: :exact) && " \
      "Profiler.continuous(to: #{url.dump}, service: #{service.dump}, allocations: true, #{options})"
  end

  # Each request logs its own clocks and count of objects.
  def write_app = File.write("config.ru", <<~RUBY)
    $LOAD_PATH << "#{ROOT}/lib"
    %w[stackprof_rs #{ROOT}/spec/support/prelude].each { require _1 }
    #{exporting("every: 2")}
    log = File.open("truth", "a").tap { _1.sync = true }
    use Profiler::Middleware, slower_than: 60
    run(lambda do |env|
      count, cpu, wall = env["PATH_INFO"] == "/busy" ? 20_000 : 5000, cpu_now, wall_now
      count.times { Object.new }
      env["PATH_INFO"] == "/busy" ? burn(0.1) : burn(0.04).then { sleep 0.1 }
      log.write("GET \#{env["PATH_INFO"]},\#{(cpu_now - cpu) * 1e9},\#{(wall_now - wall) * 1e9},\#{count}\\n")
      [200, {}, []]
    end)
  RUBY

  def expect_logged_totals
    File.readlines("truth").map { _1.split(",") }.group_by(&:first).each do |endpoint, rows|
      %i[cpu wall alloc_objects].each.with_index(1) do |metric, column|
        expect_total(rows.sum { _1[column].to_f }, metric, endpoint:)
      end
    end
  end

  def expect_true_totals_around
    skip_without("puma")
    write_app
    run_command(*gem_command("puma"), *%w[-w 2 -t 2:2 --preload -b], "tcp://127.0.0.1:#{port}") do |pid|
      eventually { up? }
      yield -> { %w[/busy /slow].map { |path| Thread.new { 25.times { fetch(path).value } } }.each(&:join) }
      expect_logged_totals
    ensure
      Process.kill("TERM", pid)
    end
  end

  it "has each endpoint's totals from clustered Puma" do
    expect_true_totals_around(&:call)
  end

  it "has them after it was down meanwhile" do
    restart = ENV.fetch("SPEC_PYROSCOPE_RESTART") { skip "SPEC_PYROSCOPE_RESTART names no command" }
    expect_true_totals_around do |load|
      load.call
      restarting = Thread.new { system(restart, exception: true) }
      load.call
      restarting.join
    end
  end

  it "has all of a window that is too large for one upload" do
    stats = answer_of(<<~RUBY)
      code = RubyVM::InstructionSequence.compile("KEPT << Object.new\\n" * 20_000)
      KEPT = []
      # The first run also makes Ruby's caches.
      code.eval
      exporter = #{exporting("every: 600, heap: true")}
      Profiler.with_labels(endpoint: "wide") { code.eval }
      GC.start
      answer(exporter.stop(timeout: 60).stats)
    RUBY
    expect(stats).to include(delivered: 1, dropped: 0)
    %i[alloc_objects inuse_objects].each { expect_total(20_000, _1, endpoint: "wide") }
  end
end

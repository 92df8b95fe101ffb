# frozen_string_literal: true

require_relative "../support/data_servers"
require_relative "../support/listening"
require_relative "../support/servers"

RSpec.describe "Looking into real servers", :exhaustive, :in_folder do
  include DataServers
  include Listening
  include Servers

  before { File.write("config.ru", <<~RUBY) }
    require "#{ROOT}/lib/stackprof_rs"
    module Reports
      def self.export = sleep
      def self.call(env) = [200, {}, [env["PATH_INFO"] == "/export" ? export : line.to_s]]
      # Unicorn puts a line in front of this file.
      def self.line = method(:export).source_location.last
    end
    use Profiler::Middleware, slower_than: 0.1, path: "profiles", authorize: ->(_) { true }
    run Reports
  RUBY

  def unfinished = Dir["profiles/*.pb.gz"].map { Profiler::Profile.read(_1) }.select { _1.metadata[:unfinished] }

  def requests_under(pid) = processes_in("dump", "--workers", pid).flat_map { _1[:requests] }

  def check_commands(pid, name, method)
    line = include(name: method)
    expect(eventually { requests_under(pid).first }).to include(name:, state: "blocked", line:)
    expect(printed("ps")).to match(/s  #{name}  .* in #{method} > Kernel#sleep/)
    check_recording(pid, name, method)
    expect(Profiler::Capture.new(eventually { unfinished.first }).cause).to include("in sleep", method)
  end

  def check_recording(pid, name, method)
    printed("attach", "--workers", "-d", "0.2s", pid)
    expect(samples_of(Profiler::Profile.read("profile.pb.gz"), under: method, endpoint: name)).not_to be_empty
    expect(printed("top", "--workers", "-m", "wall", "-d", "3s", pid)).to include(name)
  end

  def check_server(*command)
    outcome = run_command(*command) do |pid|
      eventually { up? && children_of(pid).size == 2 && children_of(pid).all? { sockets_of(_1).any? } }
      TCPSocket.open("127.0.0.1", port) do |stuck|
        stuck.write("GET /export HTTP/1.0\r\n\r\n")
        check_commands(pid, "GET /export", "Reports.export")
        check_dashboard(pid)
        kill_group(pid)
      end
    end
    expect([unfinished.size, outcome.err]).to match([1, satisfy { !_1.include?("stackprof_rs:") }])
  end

  def check_dashboard(pid)
    running = JSON.parse(fetch("/profiler/running?format=json").body, symbolize_names: true)[:running]
    expect(running).to match([include(path: "/export", pid: satisfy { children_of(pid).include?(_1) }, capture: /\h/)])
    expect(fetch("/profiler/running").body)
      .to include("config.ru:#{fetch("/").body} in Reports.export &gt; Kernel#sleep")
    expect(fetch("/profiler").body).to include(">unfinished<")
  end

  it "works on clustered Puma" do
    skip_without("puma")
    check_server(*gem_command("puma"), "-w", "2", "-t", "2", "--preload", "-b", "tcp://127.0.0.1:#{port}")
  end

  it "works on Unicorn" do
    skip_without("unicorn")
    File.write("unicorn.rb", "worker_processes 2\nlisten '127.0.0.1:#{port}'\n")
    check_server(*gem_command("unicorn"), "-E", "none", "-c", "unicorn.rb")
  end

  it "works on Sidekiq" do
    skip_without("sidekiq")
    File.write("jobs.rb", <<~RUBY)
      require "#{ROOT}/lib/stackprof_rs"
      Sidekiq.configure_server do |config|
        config.server_middleware { _1.add Profiler::JobMiddleware, slower_than: 0.1, path: "profiles" }
      end
      class ExportJob
        include Sidekiq::Worker
        def perform = sleep
      end
      ExportJob.perform_async
    RUBY
    with_redis do |url|
      run_command(*gem_command("sidekiq"), "-r", "./jobs.rb", "-c", "3", env: { "REDIS_URL" => url }) do |pid|
        eventually { sockets_of(pid).any? }
        check_commands(pid, "ExportJob", "ExportJob#perform")
        kill_group(pid)
      end
    end
  end
end

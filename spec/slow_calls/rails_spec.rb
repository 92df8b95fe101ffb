# frozen_string_literal: true

require_relative "../support/servers"

RSpec.describe "The gem in a Rails app", :in_folder do
  include Servers

  before { skip_without("rails", "active_record", "active_job", "sqlite3") }

  def app_source(environment, configuration) = <<~RUBY
    ENV["RAILS_ENV"] = "#{environment}"
    ENV["DATABASE_URL"] = "sqlite3:app.sqlite3"
    %w[logger rails active_record/railtie action_controller/railtie active_job/railtie rack/mock].each { require _1 }
    require "#{ROOT}/lib/stackprof_rs/railtie"
    class App < Rails::Application
      config.load_defaults Rails::VERSION::STRING.to_f
      config.root = Dir.pwd
      config.eager_load = false
      config.secret_key_base = "a" * 64
      config.logger = Logger.new("app.log")
      config.cache_store = :memory_store
      #{configuration}
    end
    App.initialize!
    class ReportJob < ActiveJob::Base
      def perform(_secret) = sleep(0.15)
    end
    class PagesController < ActionController::Base
      def show
        session[:admin] = true if params[:admin]
        ActiveRecord::Base.connection.select_value("SELECT 'SECRET' AS a", "Secret Load")
        Rails.cache.fetch("SECRET") { 1 }
        raise KeyError if params[:fail]

        render inline: "<%= sleep(params[:sleep].to_f) %>"
      end
    end
    App.routes.draw { get "page", to: "pages#show" }
    def get(path, **env) = Rack::MockRequest.new(App).get(path, { "REMOTE_ADDR" => "127.0.0.1", "HTTP_HOST" => "localhost", **env })
  RUBY

  def in_app(script, environment: "development", configuration: "")
    outcome = run_ruby("#{app_source(environment, configuration)}\n#{script}")
    outcome.status.success? ? outcome.value : raise(outcome.err)
  end

  def stored = Dir["tmp/profiles/*.pb.gz"].map { |file| Profiler::Profile.read(file) }

  it "needs no set-up in development, and records spans without their values" do
    expect(in_app(<<~RUBY)).to eq([200, 200, 403, 403])
      answer([get("/page?sleep=0.6"), get("/profiler"), get("/profiler", "REMOTE_ADDR" => "172.17.0.1"),
              get("/profiler", "HTTP_HOST" => "rebound.example")].map(&:status))
    RUBY
    profile = stored.find { _1.metadata[:name] == "PagesController#show" }
    expect(profile.metadata).to include(status: 200, request_id: /\A\h{8}-/)
    expect(profile.spans.map { |span| [span.kind, span.attributes] }).to include(
      ["sql", include(name: "Secret Load", sql: "SELECT ? AS a", file: "-e")],
      ["cache", { name: "cache_read", hit: "false" }],
      ["view", { name: "inline template" }], ["controller", { name: "PagesController#show" }]
    )
    expect(Zlib.gunzip(profile.to_pprof)).not_to include("SECRET")
  end

  it "shows the class of an error that Rails has turned into a page, and each endpoint's queries" do
    captures, endpoints, timing = in_app(<<~RUBY)
      get("/page?fail=1&profile=1")
      timing = get("/page")["Server-Timing"]
      answer([*%w[/ /endpoints].map { JSON.parse(get("/profiler\#{_1}?format=json").body) }, timing])
    RUBY
    expect(captures["captures"]).to include(include("error" => "KeyError", "status" => 500))
    expect(endpoints["endpoints"]).to match([include("requests" => 2, "queries_per_request" => be >= 1)])
    expect(timing).to include('desc="SQL (1 query)"')
  end

  it "does nothing elsewhere until it is enabled" do
    script = 'answer([get("/page").status, get("/profiler").status, kernel_resources[:samplers]])'
    expect(in_app(script, environment: "production")).to eq([200, 404, 0])
  end

  it "lets authorize use the session, and captures ActiveJob's jobs" do
    configuration = <<~RUBY
      config.stackprof_rs.enabled = true
      config.stackprof_rs.slower_than = 1.minute
      config.stackprof_rs.jobs = { slower_than: 0.1 }
      config.stackprof_rs.authorize = ->(request) { request.session[:admin] }
    RUBY
    expect(in_app(<<~RUBY, environment: "production", configuration:)).to match([403, 200, %r{\A/profiler/captures/}])
      cookie = { "HTTP_COOKIE" => Array(get("/page?admin=1")["Set-Cookie"]).first[/[^;]*/] }
      ReportJob.perform_now("SECRET")
      answer([get("/profiler").status, get("/profiler", **cookie).status, get("/page?profile=1", **cookie)["X-Profile-Url"]])
    RUBY
    expect(stored.map { _1.metadata[:name] }).to eq(%w[ReportJob PagesController#show])
    expect(Profiler::Capture.new(stored.first).cause).to match(/ms in sleep, from .* in ReportJob#perform/)
  end

  it "watches a class through autoloading and reloading" do
    FileUtils.mkdir_p("app/models")
    File.write("app/models/invoice.rb", "class Invoice; def total = 1; end")
    expect(in_app(<<~RUBY)).to eq([[1, 2], %w[Invoice#total] * 2])
      names = []
      Profiler.watch("Invoice#total", slower_than: 0) { names << _1.name }
      first = Invoice.new.total
      File.write("app/models/invoice.rb", "class Invoice; def total = 2; end")
      App.reloader.reload!
      answer([[first, Invoice.new.total], names])
    RUBY
  end

  it "captures Sidekiq's jobs, once each", :exhaustive do
    skip_without("sidekiq")
    skip "redis-server is not installed" unless system("command -v redis-server > /dev/null")

    configuration = "config.active_job.queue_adapter = :sidekiq; config.stackprof_rs.slower_than = 0.1"
    File.write("app.rb", <<~RUBY)
      require "#{ROOT}/lib/stackprof_rs"
      #{app_source("development", configuration)}
      class ExportWorker
        include Sidekiq::Worker
        def perform(_secret) = sleep(0.15)
      end
      ExportWorker.perform_async("SECRET")
      ReportJob.perform_later("SECRET")
    RUBY
    run_command("redis-server", "--port", "0", "--unixsocket", "redis.sock", "--save", "") do |redis|
      eventually { File.exist?("redis.sock") }
      env = { "REDIS_URL" => "unix://#{File.expand_path("redis.sock")}" }
      run_command(*gem_command("sidekiq"), "-r", "./app.rb", "-c", "2", "-t", "1", env:) do |sidekiq|
        eventually { stored.size >= 2 }
        Process.kill("TERM", sidekiq)
      end
      Process.kill("TERM", redis)
    end
    expected = %w[ExportWorker ReportJob].map { |name| include(name:, queue: "default", job_id: /\h/) }
    expect(stored.map(&:metadata)).to match_array(expected)
    expect(stored.map { Zlib.gunzip(_1.to_pprof) }.join).not_to include("SECRET")
  end
end

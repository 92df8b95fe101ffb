# frozen_string_literal: true

require "fileutils"
require "json"
require_relative "../support/servers"

RSpec.describe "A Rails app with the gem in its Gemfile", :in_folder do
  include Servers

  before { skip_without("rails", "action_controller/railtie", "active_job/railtie") }

  def write(path, text) = File.write(path.tap { FileUtils.mkdir_p(File.dirname(_1)) }, text)

  # The last expression of `script`, through JSON.
  def boot(script, gems: 'require "stackprof_rs"', configuration: "", env: {})
    write("config/application.rb", <<~RUBY)
      %w[json logger rails action_controller/railtie active_job/railtie rack/mock].each { require _1 }
      #{gems}
      class App < Rails::Application
        config.load_defaults Rails::VERSION::STRING.to_f
        config.root = Dir.pwd
        config.eager_load = false
        config.secret_key_base = "a"
        config.logger = Logger.new(nil)
        #{configuration}
      end
      App.initialize!
      puts JSON.generate(begin; #{script}; end)
    RUBY
    env = { "RAILS_ENV" => "development", **env }
    outcome = run_command(RbConfig.ruby, "-I#{ROOT}/lib", "config/application.rb", env:)
    outcome.status.success? && outcome.err.empty? ? JSON.parse(outcome.out) : raise(outcome.err)
  end

  describe "boots as it does without" do
    def observe(ours, env = {})
      write("config/initializers/app.rb", "$steps << 'config/initializers'")
      boot(<<~RUBY, gems: <<~GEMS, configuration: "initializer('own') {}", env:)
        { steps: $steps - ["stackprof_rs"], middleware: App.middleware.map(&:name).grep_v(/StackprofRs/),
          constants: Object.constants.sort - %i[StackprofRs Profiler],
          files: $LOADED_FEATURES.grep(%r{/(action|active|rail)[^/]*/}).grep_v(/stackprof_rs/) }
      RUBY
        $steps = []
        Rails::Initializable::Initializer.prepend(Module.new { def run(*) = ($steps << name.to_s; super) })
        class EarlierEngine < Rails::Engine; initializer("earlier") {}; end
        #{'require "stackprof_rs"' if ours}
        class LaterGem < Rails::Railtie; initializer("later") { _1.middleware.use Rack::ContentLength }; end
        class LaterEngine < Rails::Engine; initializer("last", after: :load_config_initializers) {}; end
      GEMS
    end

    it "whether the gem is off, on or exporting", :exhaustive do
      without = observe(false)
      expect(observe(true, "STACKPROF_RS_ENABLED" => "0")).to eq(without)
      expect(observe(true, "STACKPROF_RS_ENABLED" => "1", "STACKPROF_RS_CONTINUOUS" => "1")).to eq(without)
    end

    it "beside rack-attack, and with settings from config/initializers" do
      skip_without("rails", "rack/attack")
      write("config/initializers/a.rb", <<~RUBY)
        App.config.middleware.move_before 0, Rack::Attack
        App.config.middleware.insert_after Rack::Attack, Rack::ContentLength
        App.config.stackprof_rs.mount_at = "/slow"
      RUBY
      script = 'Rack::MockRequest.new(App).get("/slow", "HTTP_HOST" => "localhost", "REMOTE_ADDR" => "::1").status'
      expect(boot(script, gems: 'require "stackprof_rs"; require "rack/attack"')).to eq(200)
    end
  end

  describe "and no Profiler of its own" do
    it "has the alias everywhere" do
      note = "($seen ||= []) << (defined?(Profiler) && Profiler.name)"
      %w[environments/development initializers/profiler].each { write("config/#{_1}.rb", note) }
      write("app/models/admin/profiler.rb", "class Admin::Profiler; end")
      script = "Admin::Profiler; #{note}; App.reloader.reload!; #{note}"
      expect(boot(script, configuration: note)).to eq(["StackprofRs"] * 5)
    end

    it "gives the name up to a file that is added while it runs" do
      write("app/models/post.rb", "class Post; end")
      script = 'File.write("app/models/profiler.rb", "class Profiler; end"); App.reloader.reload!; Profiler.name'
      expect(boot(script)).to eq("Profiler")
    end
  end

  describe "keeps its own Profiler" do
    let(:script) { "[Profiler.name, Profiler.constants, StackprofRs.profile { 1 }.value]" }

    it "that is an eager-loaded class" do
      write("app/models/profiler.rb", "class Profiler; OWN = 1; end")
      expect(boot(script, configuration: "config.eager_load = config.cache_classes = true"))
        .to eq(["Profiler", ["OWN"], 1])
    end

    it "that is a lazily loaded namespace, across reloads" do
      write("app/services/profiler/middleware.rb", "class Profiler::Middleware; end")
      expect(boot("first = Profiler::Middleware; App.reloader.reload!; [first == Profiler::Middleware, *#{script}]"))
        .to eq([false, "Profiler", ["Middleware"], 1])
    end

    it "that is loaded once" do
      write("lib/profiler.rb", "module Profiler; OWN = 1; end")
      configuration = "[config.autoload_paths, config.autoload_once_paths].each { _1 << File.expand_path('lib') }"
      expect(boot(script, configuration:)).to eq(["Profiler", ["OWN"], 1])
    end
  end

  it "does not capture, count or offer a profile of a request that Rails refuses for its Host" do
    write("config/routes.rb", 'App.routes.draw { get "*any", to: proc { [403, {}, []] } }')
    configuration = <<~RUBY
      config.stackprof_rs.slower_than = 0
      config.host_authorization = { exclude: ->(request) { request.path == "/up" } }
      config.middleware.insert_before 0, Class.new(Struct.new(:app)) {
        def call(env) = env["PATH_INFO"] == "/early" ? [200, {}, []] : app.call(env)
      }
    RUBY
    urls, endpoints = boot(<<~RUBY, configuration:)
      get = ->(path, host) { Rack::MockRequest.new(App).get(path, "HTTP_HOST" => host, "REMOTE_ADDR" => "::1") }
      asked = { "/refused" => "rebound.example", "/up" => "rebound.example", "/early" => "localhost", "/own" => "localhost" }
      [asked.map { |path, host| get.call("\#{path}?profile=1", host).headers.key?("X-Profile-Url") },
       get.call("/profiler/endpoints", "localhost").body]
    RUBY
    expect(urls).to eq([false, true, true, true])
    expect(endpoints.scan(/refused|early|routing/).uniq).to eq(["early"])
    expect(Dir["tmp/profiles/*.gz"].map { Profiler::Profile.read(_1).metadata[:path] }).to eq(%w[/up /early /own])
  end
end

# frozen_string_literal: true

# The middleware around a small app, between two Rack::Lints.
RSpec.shared_context "with a Rack stack" do
  include_context "with watches"

  before do
    require "rack"
    require "rack/lint"
    require "rack/mock"
  rescue LoadError
    skip "Rack is not installed for this Ruby"
  end

  around { |example| Dir.mktmpdir("stackprof_rs_spec") { |folder| Dir.chdir(folder) { example.run } } }

  let(:middlewares) { [] }
  after { middlewares.each(&:stop) }

  def rack3? = Rack.release.to_i >= 3

  def text_headers = { (rack3? ? "content-type" : "Content-Type") => "text/plain" }

  # By default the app sleeps for `?sleep=SECONDS`.
  def middleware(lint: true, **options, &app)
    app ||= lambda do |env|
      wait_for_service(env["QUERY_STRING"][/sleep=([\d.]+)/, 1].to_f)
      [200, text_headers, ["ok"]]
    end
    authorize = ->(request) { !request.env["HTTP_X_STRANGER"] }
    options = { slower_than: 0.1, path: "profiles", authorize:, **options }
    middlewares << Profiler::Middleware.new(lint ? Rack::Lint.new(app) : app, **options)
    middlewares.last
  end

  def wait_for_service(seconds) = (sleep seconds if seconds.positive?)

  def get(path, verb: "GET", through: middlewares.last, **env)
    Rack::MockRequest.new(Rack::Lint.new(through)).request(verb, path, env.transform_keys(&:to_s))
  end

  def stored
    middlewares.each(&:flush)
    Dir["profiles/*.pb.gz"].map { |file| Profiler::Profile.read(file) }
  end
end

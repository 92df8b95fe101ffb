# frozen_string_literal: true

RSpec.describe "Profiler::Middleware" do
  include_context "with a Rack stack"

  # Counts its closes, and takes its time.
  let(:stream) do
    Class.new do
      attr_reader :closes

      def each = %w[a b].each { |part| yield part.tap { sleep 0.08 } }

      def close = @closes = closes.to_i + 1
    end.new
  end

  it "keeps a slow request alone, and nothing private" do
    on_capture = ->(capture) { captures << [capture, Thread.current] }
    middleware(on_capture:, slower_than: 0.25)
    get("/users/1")
    response = get("/users/42/posts?sleep=0.3&token=SECRET", HTTP_COOKIE: "id=SECRET", HTTP_X_REQUEST_ID: "abc")
    expect(response).to have_attributes(status: 200, body: "ok")

    profile, *others = stored
    expect(others).to be_empty
    expect(profile.metadata).to include(name: "GET /users/:id/posts", method: "GET", path: "/users/42/posts",
                                        status: 200, request_id: "abc")
    expect(profile.metadata[:counters]).to include(cpu_time_ns: be_positive, cycles: nil)
    expect(profile.labels[:endpoint]).to eq(["GET /users/:id/posts"])
    expect(seconds_of(profile, :wall, under: "wait_for_service", state: "blocked")).to be > 0.28
    expect(Zlib.gunzip(profile.to_pprof)).not_to include("SECRET")
    capture, thread = captures.first
    expect(thread).not_to eq(Thread.current)
    expect(capture).to have_attributes(elapsed: be >= 0.3, path: File.expand_path(Dir["profiles/*.pb.gz"].first))
    expect(capture.counters.unavailable[:cycles]).to include("counters: true")
  end

  it "takes a threshold for each request, rules to ignore, and the app's own name for an endpoint", :linux do
    ignore = ["/up", /\.css\z/, ->(request) { request.post? }]
    middleware(ignore:, counters: true, slower_than: ->(request) { 0 if request.path.start_with?("/u") }) do |env|
      env["stackprof_rs.endpoint"] = "Uploads" if env["PATH_INFO"] == "/uploads"
      [200, text_headers, []]
    end
    %w[/up /up/db /u.css /other /uploads].each { |path| get(path) }
    get("/uploads", verb: "POST")
    expect(stored.map(&:metadata)).to match([include(name: "Uploads", counters: include(page_faults: be_an(Integer)))])
  end

  it "includes a streaming body's time, and closes it once" do
    middleware { [200, text_headers, stream] }
    body = Rack::Lint.new(middlewares.last).call(Rack::MockRequest.env_for("/")).last
    expect(body.to_enum.to_a).to eq(%w[a b])
    body.close
    expect(stream.closes).to eq(1)
    expect(stored).to match([have_attributes(duration: be >= 0.16)])
  end

  it "includes the callbacks that a server runs after the response, and leaves their order and errors alone" do
    [stream, ["ok"]].each do |app_body|
      calls = []
      first = ->(*arguments) { calls << [:first, arguments.drop(1)] and wait_for_service(0.2) }
      app = middleware(lint: false) do |env|
        env["rack.response_finished"].push(first, proc { calls << :second and raise IOError })
        [200, {}, app_body]
      end
      2.times do
        env = { "PATH_INFO" => "/", "rack.response_finished" => callbacks = [] }
        app.call(env).last.then { |body| body.each(&:itself) && body.respond_to?(:close) && body.close }
        expect { callbacks.pop.call(env, 200, {}, nil) }.to raise_error(IOError)
        callbacks.pop.call(env, 200, {}, nil)
        expect(callbacks).to be_empty
      end
      expect(calls).to eq([:second, [:first, [200, {}, nil]]] * 2)
    end
    expect(stream.closes).to eq(2)
    expect(stored.map { seconds_of(_1, :wall, under: "wait_for_service") }).to match([be > 0.1] * 4)
  end

  it "gives a body that answers to what the app's does" do
    callable = ->(io) { io << "called".tap { sleep 0.12 } }
    file = Struct.new(:to_path).new("/a/file")
    bodies = [callable, file, stream].map { |body| middleware(lint: false) { [200, {}, body] }.call({}).last }
    answers = bodies.map { |body| %i[call each to_path to_ary].select { |name| body.respond_to?(name) } }
    expect(answers).to eq([%i[call], %i[each to_path], %i[each]])
    expect([bodies[1].to_path, [bodies[2]].flatten.size]).to eq(["/a/file", 1])

    body = middlewares.first.call({}).last
    expect(Thread.new { body.call(+"").tap { body.close } }.value).to eq("called")
    expect(stored.size).to eq(1)
  end

  it "survives a client that leaves, a body that is never closed, and a hijack" do
    hijacked = [-1, {}, []].freeze
    app = middleware(lint: false) { |env| env["rack.hijack"] ? hijacked : [200, {}, stream] }
    body = app.call({}).last
    expect { body.each { |part| raise Errno::EPIPE if part == "a" } }.to raise_error(Errno::EPIPE)
    body.close
    expect(stream.closes).to eq(1)
    FileUtils.rm_rf("profiles") if stored

    app.call({})
    sleep 0.15
    took = wall_time_of { expect(app.call({ "rack.hijack" => true })).to eq(hijacked) }
    expect(stored.map(&:duration)).to all(be <= took)
  end

  it "records an endless stream as it stands after a while, but not a body that nobody reads" do
    archive = middleware(lint: false) { [200, {}, Enumerator.new { |parts| loop { parts << sleep(0.01) } }] }.then do
      StackprofRs.const_get(:Requests)::Archive
    end
    limit = archive.send(:remove_const, :LONGEST_STREAM)
    archive.const_set(:LONGEST_STREAM, 0.2)
    Thread.new { middlewares.last.call({ "PATH_INFO" => "/dropped" }) }.join
    client = Thread.new { middlewares.last.call({}).last.each(&:itself) }
    expect(eventually { stored.first }.metadata).to include(still_streaming: true)
    expect([client.alive?, stored.map { _1.metadata[:path] }]).to eq([true, [""]])
  ensure
    client&.kill&.join
    archive.send(:remove_const, :LONGEST_STREAM).then { archive.const_set(:LONGEST_STREAM, limit) } if limit
  end

  it "passes the app's error on, and stores only its class" do
    middleware(slower_than: 0) { raise KeyError, "SECRET" }
    expect { get("/") }.to raise_error(KeyError, "SECRET")
    expect(stored.first.metadata).to include(error: "KeyError").and(satisfy { !_1.key?(:status) })
  end

  it "bounds the count, the bytes and the rate of captures, and prunes only its own files" do
    FileUtils.mkdir_p("profiles").then { File.write("profiles/notes.pb.gz.txt", "mine") }
    middleware(slower_than: 0, keep: 5)
    20.times { |number| get("/#{"a" * number}") }
    expect(stored.map { |profile| profile.metadata[:path].size - 1 }).to eq([*15..19])

    middleware(slower_than: 0, max_bytes: 20_000).then { 50.times { get("/") } }
    expect(stored.then { Dir["profiles/*.pb.gz"] }.sum { File.size(_1) }).to be_between(10_000, 20_000)
    expect(File.read("profiles/notes.pb.gz.txt")).to eq("mine")

    middleware(slower_than: 0, max_per_minute: 2, path: "rated").then { 10.times { get("/") } }
    expect(get("/profiler/endpoints").body).to include("8 not captured")
    expect(Dir["rated/*.pb.gz"].size).to eq(2)
  end

  it "never lets a failure of its own or of a callback change the response" do
    File.write("blocked", "")
    broken = ->(_) { raise "broken" }
    [{ path: "blocked/profiles", slower_than: 0 }, { on_capture: broken, slower_than: 0 }, { slower_than: broken },
     { ignore: [broken] }, { authorize: broken }].each do |options|
      StackprofRs.const_get(:Log).instance_variable_set(:@quiet_until, nil)
      middleware(**options)
      expect(get("/?profile=1")).to have_attributes(status: 200, body: "ok")
      middlewares.last.stop
      expect(logged.slice!(0..)).to include(/broken|blocked/)
    end
  end

  it "gives out the address of a capture only if there is room to queue it" do
    gate = Queue.new
    middleware(slower_than: 0, max_per_minute: 1000, on_capture: ->(_) { gate.pop })
    70.times { get("/") }
    addresses = Array.new(70) { get("/?profile=1")["x-profile-url"] }
    gate.close
    expect(addresses.map(&:nil?)).to eq(([false] * 64) + ([true] * 6))
    expect(logged).to include(/asked for a profile were not captured/)
    eventually { addresses.compact.all? { File.exist?("profiles/#{File.basename(_1)}.pb.gz") } }
  end

  it "does not lose the endpoints' sums to an exit while they are being written" do
    answer_of(<<~RUBY)
      File.singleton_class.prepend(Module.new { def rename(*) = sleep(0.3).then { super } })
      Profiler::JobMiddleware.new(path: "profiles", slower_than: 60).measure("Import") { nil }
      eventually { Dir["profiles/endpoints/.*.tmp"].any? || Dir["profiles/endpoints/*"].any? }
    RUBY
    expect(Dir["profiles/endpoints/*"].map { Profiler::Profile.read(_1).stats[:requests] }).to eq([{ "Import" => 1 }])
  end

  it "takes paths in any bytes, and counts only so many endpoints" do
    app = middleware(lint: false, slower_than: 0, max_per_minute: 1) { [200, {}, []] }
    app.call({ "REQUEST_METHOD" => "GET", "PATH_INFO" => "/caf\xE9/<b>".b })
    ("aaa".."bzz").each { |name| app.call({ "REQUEST_METHOD" => "GET", "PATH_INFO" => "/#{name}" }) }
    expect(stored.first.metadata[:name]).to eq("GET /caf\uFFFD/<b>")
    expect(get("/profiler/endpoints?sort=requests").body).to include("1 to 50 of 1,001", "(other)")
    expect(get("/profiler").body).to include("&lt;b&gt;")
  end

  it "reads defaults from the environment, and has a kill switch", :linux do
    script = <<~RUBY
      app = Profiler::Middleware.new(->(_) { sleep 0.03; [200, {}, []] })
      app.call({ "PATH_INFO" => "/" })
      answer([app.call({ "PATH_INFO" => "/profiler" }).first, kernel_resources[:samplers]])
    RUBY
    env = { "STACKPROF_RS_SLOWER_THAN" => "10ms", "STACKPROF_RS_PATH" => "from_env" }
    expect(answer_of(script, env: { **env, "STACKPROF_RS_DISABLE" => "1" })).to eq([200, 0])
    expect(Dir.children(".")).to be_empty
    expect(answer_of(script, env:)).to eq([403, 2])
    expect(Dir["from_env/*.pb.gz"].size).to eq(1)
  end

  it "refuses bad options by name" do
    { slower_than: "1", keep: 0, path: "", mount_at: "profiler", authorize: true, ignore: [1], frequency: 0, spans: 1 }
      .each { |name, value| expect { middleware(name => value) }.to raise_error(ArgumentError, /\A#{name} must be/) }
    expect { middleware(slow: 1) }.to raise_error(ArgumentError, /unknown option :slow/)
  end
end

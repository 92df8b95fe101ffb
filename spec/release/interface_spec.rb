# frozen_string_literal: true

require "yaml"
require_relative "../support/servers"

# Only through public names, so that the gem's own files are free to move. Additions do not fail it.
RSpec.describe "What the first release offered", :any_ruby, :in_folder do
  include Servers

  released = YAML.load_file("#{__dir__}/interface.yml")
  let(:unreadable) { "é ?" }

  def plain_ruby(script, **options) = run_command(RbConfig.ruby, "-I#{ROOT}/lib", "-e", script, **options)

  # The status and standard error of each command line. Forking saves starting a Ruby for each.
  def outcomes_of(lines) = answer_of(<<~RUBY)
    %w[optparse shellwords tmpdir].each { require _1 }
    answer(#{lines.inspect}.to_h do |env, *arguments|
      Process.wait(fork do
        [$stdout.reopen(File::NULL), $stderr.reopen("said"), ENV.update(env), ARGV.replace(arguments)]
        load "#{ROOT}/exe/stackprof-rs"
      end)
      [[*env.keys, *arguments].join(" "), [$?.exitstatus, File.read("said")]]
    end)
  RUBY

  def with_variables(variables)
    saved = ENV.to_h
    ENV.update(variables.transform_keys { "STACKPROF_RS_#{_1}" })
    yield
  ensure
    ENV.replace(saved)
  end

  # Whether a method with these parameters takes every call that the released signature took.
  def takes?(parameters, signature)
    keywords, positions = signature.split(",").partition { _1.end_with?(":]", "**") }
    takes_positions?(parameters.map(&:first), positions) && takes_keywords?(parameters, keywords - ["**"])
  end

  def takes_positions?(kinds, positions)
    most = positions.include?("*") ? Float::INFINITY : positions.size
    kinds.count(:req) <= positions.grep(/\A\w/).size &&
      (kinds.include?(:rest) || kinds.count(:req) + kinds.count(:opt) >= most)
  end

  def takes_keywords?(parameters, keywords)
    missing = keywords - parameters.filter_map { |kind, name| "[#{name}:]" if kind == :key }
    !parameters.assoc(:keyreq) && (missing.empty? || parameters.assoc(:keyrest))
  end

  it "can be required by the same paths" do
    released["requires"].each do |paths, constant|
      outcome = plain_ruby("#{paths.split}.each { require _1 }; #{constant}", env: { "STACKPROF_OUT" => "a.dump" })
      next if outcome.err.match?(/cannot load such file -- minitest/)

      expect(outcome.status).to be_success, "#{paths}: #{outcome.err}"
    end
  end

  it "has its constants, and its methods take the same arguments" do
    skip_without("rack", "minitest")
    methods = released["modules"].flat_map do |owner, list|
      list.split.map { [owner, *_1.match(/(.)([^(]+)\(?([^)]*)/).captures] }
    end
    found = answer_of(<<~RUBY)
      %w[cirron stackprof rspec minitest].each { require "stackprof_rs/\#{_1}" }
      #{released["constants"].join(";")}
      #{released["ancestors"].map { |name, ancestor| "raise '#{name} is no #{ancestor}' unless #{name} < #{ancestor}" }.join(";")}
      answer(#{methods}.map do |owner, kind, name|
        owner = eval(owner)
        method = kind == "#" ? owner.public_instance_method(name) : owner.public_method(name)
        (name == "new" ? owner.instance_method(:initialize) : method).parameters
      end)
    RUBY
    expect(methods.zip(found).reject { |method, parameters| takes?(parameters, method.last) }).to be_empty
  end

  describe "options" do
    sampling = { frequency: 99, signals: true, max_depth: 64, max_memory: 1 << 20 }
    timeline = { native: false, scheduler: false, kernel_events: [] }
    memory = { allocations: false, heap: false }
    recording = { **sampling, **memory, threads: :current, native: false, metadata: { a: 1 } }

    it "of recordings and watches" do
      options = { **recording, **timeline, syscalls: false, out: "a.pb.gz" }
      expect([Profiler.profile(**options) { 1 }, Profiler.start(**options).stop].map(&:metadata)).to all(eq(a: 1))
      expect(Profiler::Profile.read("a.pb.gz").stats.keys)
        .to include(:samples, :frequency, :requested_frequency, :lost, :overhead_ns, :notes)
      recorder = Profiler::StackRecorder.new(cpu_time_enabled: true, alloc_samples_enabled: false,
                                             heap_samples_enabled: false)
      expect(recorder.record(**recording) { 1 }).to eq(1)
      expect(recorder.stats.keys).to include(:samples, :lost, :overhead_ns, :windows, :frequency, :memory)
      watch = Profiler.watch(**sampling, **timeline, slower_than: 60, counters: false, metadata: {})
      expect(watch.measure("a", b: 1) { 2 }).to eq(2)
    ensure
      watch&.stop
    end

    it "of the middleware, for requests and for jobs" do
      skip_without("rack")
      options = { slower_than: 0, path: "kept", keep: 9, max_bytes: 1 << 20, max_per_minute: 9, ignore: ["/up"],
                  on_capture: proc {}, spans: true, counters: false, mount_at: "/p", authorize: proc {},
                  **sampling, **timeline, **memory }
      requests = Profiler::Middleware.new(->(_) { [200, {}, []] }, **options)
      requests.call("REQUEST_METHOD" => "GET", "PATH_INFO" => "/", "stackprof_rs.endpoint" => "home")
      requests.stop
      Profiler::JobMiddleware.new(**options).tap { _1.measure("Import", batch: 7) { 1 } }.stop
      expect(Dir["kept/*.gz"].map { Profiler::Profile.read(_1).metadata[:name] }).to eq(%w[home Import])
    end

    it "of continuous profiling" do
      exporter = Profiler.continuous(to: "kept", service: "shop", version: "1", labels: { a: "b" }, every: 15,
                                     budget: 0.01, max_bytes: 1 << 20, tenant: "a", headers: { "A" => "b" },
                                     ca_file: nil, metadata: {}, **sampling, **memory)
      exporter.stop(timeout: 60)
      expect(exporter.stats.keys).to include(*%i[windows delivered dropped queued retries last_error samples lost
                                                 frequency overhead])
    end

    it "of the tracer and the injector" do
      skip Profiler.unavailable[:syscalls] unless Profiler.capabilities[:syscalls]
      expect(answer_of(<<~RUBY)).to eq([["mkdir"], [1]])
        trace = Profiler.tracer(60, threads: :current, only: /mkdir/, max_events: 9, string_limit: 9) { Dir.mkdir("a") }
        injector = Profiler.injector.inject(:openat, :error, "ENOENT", when: 1, path: "b")
        injector.run(60, threads: :current) { File.write("b", "") rescue nil }
        answer [trace.map { _1.name.delete_suffix("at") }, injector.hits]
      RUBY
    end

    it "of writing" do
      profile = Profiler.profile { burn(0.02) }
      released["formats"].each do |format, extensions|
        profile.write("named", format: format.to_sym)
        extensions.each { profile.write("a#{_1}") }
        expect(File.binread("a#{extensions.first}", 2)).to eq(File.binread("named", 2))
      end
    end
  end

  it "names the same capabilities" do
    expect(Profiler.capabilities.keys.map(&:to_s)).to include(*released["capabilities"])
  end

  it "takes the same commands and flags" do
    lines = released["commands"].map { |command, flags| [{}, command, *flags.split, "--help"] }
    outcomes = outcomes_of([*lines, *%w[-h --help help -v --version].map { [{}, _1] }])
    expect(outcomes.reject { |_, outcome| outcome == [0, ""] }).to be_empty
  end

  describe "environment variables" do
    names = released["environment"].transform_values(&:split)

    it "of run" do
      outcomes = outcomes_of(names["run"].map { [{ "STACKPROF_RS_#{_1}" => unreadable }, "run", "true"] })
      expect(outcomes.values).to match(names["run"].map { |name| [2, /#{name}/i] })
    end

    it "of the middleware" do
      skip_without("rack")
      names["middleware"].each do |name|
        expect { with_variables(name => unreadable) { Profiler::Middleware.new(nil) } }
          .to raise_error(ArgumentError, /#{name}/i)
      end
      { "0" => 1, "1" => 0 }.each do |disable, captures|
        with_variables("PATH" => "kept#{disable}", "SLOWER_THAN" => "0ms", "DISABLE" => disable) do
          Profiler::JobMiddleware.new.tap { _1.measure("Import") { 1 } }.stop
        end
        expect(Dir["kept#{disable}/*.gz"].size).to eq(captures)
      end
    end

    it "of continuous profiling" do
      names["continuous"].each do |name|
        expect { with_variables(name => unreadable) { Profiler.continuous.stop } }
          .to raise_error(ArgumentError, /#{name}/i)
      end
      expect { with_variables("TO" => "https://127.0.0.1:1", "CA_FILE" => "absent.pem") { Profiler.continuous.stop } }
        .to raise_error(/absent.pem/)
      with_variables("TO" => "kept", "VERSION" => "v2") { Profiler.continuous.tap { burn(0.05) }.stop(timeout: 60) }
      expect(Profiler::Profile.read(Dir["kept/*.gz"].first).labels).to include(version: ["v2"])
    end

    it "of StackProf's autorun" do
      env = { "MODE" => "cpu", "INTERVAL" => "2000", "RAW" => "1", "IGNORE_GC" => "1", "OUT" => "a.dump" }
      run_ruby('require "stackprof_rs/stackprof"; require "stackprof/autorun"; burn(0.05); GC.start',
               env: env.transform_keys { "STACKPROF_#{_1}" })
      dump = Marshal.load(File.binread("a.dump")) # rubocop:disable Security/MarshalLoad
      expect(dump).to include(:raw, mode: :cpu, interval: 2000, gc_samples: 0)
    end

    it "of Rails, where the Railtie is required by its path" do
      skip_without("rails")
      env = { "RAILS_ENV" => "production", "STACKPROF_RS_ENABLED" => "1", "STACKPROF_RS_CONTINUOUS" => "1" }
      outcome = run_ruby(<<~RUBY, env:)
        %w[logger rails action_controller/railtie rack/mock stackprof_rs/railtie].each { require _1 }
        class App < Rails::Application
          config.eager_load = false
          config.secret_key_base = "a"
          config.logger = Logger.new(nil)
          config.stackprof_rs.jobs = false
          config.stackprof_rs.authorize = proc { true }
        end
        answer Rack::MockRequest.new(App.initialize!).get("/profiler").status
      RUBY
      expect([outcome.value, File.directory?("tmp/profiles/continuous")]).to eq([200, true]), outcome.err
    end
  end
end

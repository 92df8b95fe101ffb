# frozen_string_literal: true

require "json"
require "uri"
require_relative "../support/tracing"

RSpec.describe "What the gem logs and prints" do
  context "when a callback fails" do
    include_context "with a Rack stack"

    def log_of(**options)
      StackprofRs.const_get(:Log).instance_variable_set(:@quiet_until, nil)
      middleware(**options)
      get("/?profile=1", HTTP_COOKIE: "session=SECRET", HTTP_AUTHORIZATION: "SECRET")
      logged.slice!(0..).join("\n")
    end

    { "NoMethodError: cannot find or call typo" => lambda(&:typo),
      "NameError: cannot find or call typo" => ->(request) { request.instance_eval { typo } },
      "FrozenError: can't modify frozen Hash" => ->(request) { request.env.dup.freeze.clear },
      "NoMatchingPatternKeyError" => ->(request) { { cookies: request.cookies } => { user: _ } },
      "ArgumentError: invalid value for Integer()" => ->(request) { Integer(request.cookies["session"]) },
      "KeyError: key not found" => ->(request) { {}.fetch(request.cookies["session"]) },
      "JSON::ParserError" => ->(request) { JSON.parse(request.cookies["session"]) },
      "RuntimeError: no user with token=" => ->(request) { raise "no user with token=#{request.cookies["session"]}" },
      "RuntimeError: cannot reach redis://" => ->(_) { raise "cannot reach redis://me:SECRET@cache" } }
      .each do |start, callback|
      it "names #{start[/[\w:]+\w/]} and its line, and none of the request's secrets" do
        logs = [log_of(authorize: callback), log_of(slower_than: callback), log_of(ignore: [callback])]
        expect(logs).to all(include(start).and(match(/\.rb:\d+/)))
        expect(logs.join).not_to include("SECRET")
      end
    end

    it "does not quote what slower_than wrongly returned, nor show a request through its body" do
      expect(log_of(slower_than: :env.to_proc)).to include("must be seconds").and(satisfy { !_1.include?("SECRET") })
      body = middleware(lint: false) { [200, {}, Enumerator.new { nil }] }.call("HTTP_COOKIE" => "SECRET").last
      expect(body.inspect).not_to include("SECRET")
    end
  end

  context "with escape sequences and newlines in users' text", :in_folder do
    include_context "with watches"

    let(:text) { "a\e[2J\u009B\r\nFORGED" }

    def expect_harmless(*outputs)
      expect(outputs).to all(include("FORGED"))
      expect(outputs.grep(/[\e\u009B\r]|^FORGED/)).to be_empty
    end

    def hostile_work
      File.write("#{text}.rb", "$hostile_work = ->(count) { File.exist?('/'); count -= 1 while count > 0; [] }")
      load File.expand_path("#{text}.rb")
      $hostile_work # rubocop:disable Style/GlobalVars
    end

    it "shows them as text in captures, logs and reports" do
      watching = watch { |capture| raise "oops" if captures.push(capture) }
      watching.measure(text, text.to_sym => text) { hostile_work.call(3_000_000) }
      profile = Profiler.profile { named_thread(text) { hostile_work.call(3_000_000) }.join }
      expect_harmless(captures.first.to_s, captures.first.inspect, logged.first, profile.to_s, profile.to_markdown)
    end

    it "shows them as text in a trace", :ptrace do
      work = hostile_work
      trace = Profiler.tracer { work.call(0).then { File.exist?(text) } }
      expect_harmless(trace.to_s, trace.summary(by: :line).to_s, trace.last.inspect)
    end

    it "shows them as text when a test fails, and in what inspects a folder" do
      require "stackprof_rs/rspec"
      work = hostile_work
      matcher = allocate_objects.at_most(0).tap { _1.matches?(proc { work.call(0) }) }
      export = Profiler.continuous(to: text).stop
      expect_harmless(matcher.failure_message, export.inspect)
    end
  end
end

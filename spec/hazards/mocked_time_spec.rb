# frozen_string_literal: true

require_relative "../support/servers"

RSpec.describe "A program whose tests have mocked the time", :in_folder do
  include Servers

  # Frozen, and further back than the machine has been up.
  def mocked(script)
    answer_of(<<~RUBY, time_limit: 60)
      require "logger"
      STARTED = Time.now
      def Time.now(**) = Time.at(0)
      Process.singleton_class.prepend(Module.new { def clock_gettime(_, unit = nil) = unit == :nanosecond ? -(10**17) : -1e8 })
      def real?(time) = (STARTED..(STARTED + 600)).cover?(time)
      #{script}
    RUBY
  end

  it "has spans of their real length and time" do
    expect(mocked(<<~RUBY)).to match([:value, be >= 0.02, true])
      profile = Profiler.profile { Profiler.span("nap") { sleep(0.02) && :value } }
      span = profile.spans.find { _1.kind == "nap" }
      answer [profile.value, span.duration, real?(span.started_at)]
    RUBY
  end

  it "has captures with real names and real queries, which the dashboard shows" do
    skip_without("rack", "active_support")
    name, query, pages = mocked(<<~RUBY)
      require "active_support"
      require "active_support/notifications"
      app = ->(_) { ActiveSupport::Notifications.instrument("sql.active_record", sql: "SELECT 1") { sleep 0.02 } && [200, {}, []] }
      middleware = Profiler::Middleware.new(app, slower_than: 0.01, path: ".", authorize: ->(_) { true })
      middleware.call("PATH_INFO" => "/nap", "REQUEST_METHOD" => "GET")
      pages = %w[/profiler /profiler/endpoints].map { middleware.call("PATH_INFO" => _1, "REQUEST_METHOD" => "GET").last.first }
      file = Dir["*.pb.gz"].first
      answer [file, Profiler::Profile.read(file).spans.find { _1.kind == "sql" }.duration, pages]
    RUBY
    expect(name[0, 4].to_i).to be_within(1).of(Time.now.year)
    expect([query, pages]).to match([be >= 0.02, all(include("nap</a>"))])
  end

  it "exports windows with real names, and gives up in time on a server that does not answer" do
    names, delivered = mocked(<<~RUBY)
      require "socket"
      Profiler.logger = Logger.new(nil)
      Profiler.continuous(to: ".").stop(timeout: 30)
      silent = TCPServer.new("127.0.0.1", 0)
      export = Profiler.continuous(to: "http://127.0.0.1:\#{silent.addr[1]}")
      answer [Dir["*.pb.gz"], export.flush(timeout: 0.05).tap { export.stop(timeout: 0) }]
    RUBY
    expect([names.map { _1[0, 4].to_i }, delivered]).to match([[be_within(1).of(Time.now.year)], false])
  end
end

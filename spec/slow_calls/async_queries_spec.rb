# frozen_string_literal: true

require_relative "../support/servers"

RSpec.describe "A query of load_async", :in_folder do
  include Servers

  # The SQL spans of a job, each as its length and attributes, and how many spans were dropped.
  def queries_of(work, setup: "")
    answer_of(<<~RUBY)
      require "logger"
      require "active_support"
      require "active_support/notifications"
      #{setup}
      profile = nil
      jobs = Profiler::JobMiddleware.new(slower_than: 0, on_capture: ->(capture) { profile = capture.profile })
      jobs.measure("Job") { #{work} }
      sleep 0.01 until profile
      answer [profile.spans.select { _1.kind == "sql" }.map { [_1.duration, _1.attributes] }, profile.metadata[:spans_dropped]]
    RUBY
  end

  def published(scale) = <<~RUBY
    start = wall_now
    sleep 0.03
    ActiveSupport::Notifications.publish("sql.active_record", start * #{scale}, (start + 0.02) * #{scale}, "id",
                                         { sql: "SELECT 1", name: "Post Load", async: true })
  RUBY

  before { skip_without("active_support") }

  { "seconds" => 1, "milliseconds, as on Rails 7.0" => 1000 }.each do |unit, scale|
    it "has its real length when it is published in #{unit}" do
      expect(queries_of(published(scale)))
        .to match([[[be_within(1e-5).of(0.02), { name: "Post Load", sql: "SELECT ?", async: "true" }]], nil])
    end
  end

  it "is counted as dropped if its times cannot be real" do
    expect(queries_of(published(-1))).to eq([[], 1])
  end

  it "is marked as async under ActiveRecord, and other queries are not" do
    skip_without("active_record", "sqlite3")
    skip "load_async came with Rails 7.0" if Gem::Specification.find_by_name("activerecord").version.segments.first < 7
    spans, = queries_of("posts = Post.all.load_async; sleep 0.005 until RAN.any?; posts.to_a; Post.count",
                        setup: <<~RUBY)
                          require "active_record"
                          ActiveRecord.async_query_executor = :global_thread_pool
                          ActiveRecord::Base.establish_connection(adapter: "sqlite3", database: "db.sqlite3")
                          ActiveRecord::Base.connection.create_table(:posts)
                          class Post < ActiveRecord::Base; end
                          Post.count
                          ActiveRecord::Base.asynchronous_queries_tracker.start_session
                          RAN = []
                          ActiveRecord::FutureResult.prepend(Module.new { def execute_or_skip = super.tap { RAN << true } })
                        RUBY
    expect(spans.map(&:last).reject { _1[:name] == "SCHEMA" }.map { _1.values_at(:name, :async) })
      .to eq([["Post Load", "true"], ["Post Count", nil]])
  end
end

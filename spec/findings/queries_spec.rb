# frozen_string_literal: true

require_relative "../support/diagnosing"
require_relative "../support/servers"

RSpec.describe "Queries", :in_folder do
  include Diagnosing
  include Servers

  before { skip_without("rails", "active_record", "sqlite3") }

  def with_models(source, posts: 30) = <<~RUBY
    %w[logger active_record].each { require _1 }
    ActiveRecord::Base.establish_connection(ENV["DATABASE_URL"] = "sqlite3:blog.sqlite3?pool=2")
    ["CREATE TABLE posts (id INTEGER PRIMARY KEY, title TEXT)", "CREATE TABLE comments (id INTEGER PRIMARY KEY, post_id INT)"]
      .each { ActiveRecord::Base.connection.execute(_1) }
    class Post < ActiveRecord::Base; has_many :comments; validates :title, uniqueness: true; end
    class Comment < ActiveRecord::Base; end
    #{posts}.times { Post.create!(title: "post \#{_1}").comments.create! }
    #{source}
  RUBY

  def run_file(source)
    File.write("app.rb", @source = source)
    run_ruby("load 'app.rb'").tap { raise _1.err unless _1.err.empty? }
  end

  it "are grouped by statement and call site, and an N+1 costs all the time under its line" do
    capture = Profiler::Capture.new(diagnosed(with_models(<<~RUBY)))
      watched(slower_than: 0) do
        Comment.where(post_id: 1).to_a
        600.times { |index| Comment.where(post_id: index).to_a }
        (2..5).each { |size| Post.where(id: [*1..size]).to_a }
      end
    RUBY
    by_post = /\ASELECT .* FROM "comments" WHERE .*"post_id" = \?\z/
    expect(capture.queries).to contain_exactly(
      have_attributes(sql: by_post, calls: 600, **line_with("600.times")),
      have_attributes(sql: by_post, calls: 1, **line_with("post_id: 1")),
      have_attributes(sql: end_with("IN (?, ...)"), calls: 4, **line_with("(2..5)"))
    )
    least = capture.queries.first.seconds * (capture.preempted&.<=(0.02) ? 1.5 : 0)
    expect(findings_of(capture.profile).first).to have_attributes(
      kind: :n_plus_one, count: 600, seconds: be > least,
      summary: /in 600 repeats of SELECT … FROM comments WHERE post_id = \?, from app.rb:/, **line_with("600.times")
    )
  end

  it "are counted rightly beside any number of cached ones, and as a lower bound past their own limit" do
    few, many = [100, 25_010].map { |count| findings_of(diagnosed(<<~RUBY)).find { _1.kind == :n_plus_one } }
      %w[logger active_support active_support/notifications].each { require _1 }
      def query(**more) = ActiveSupport::Notifications.instrument("sql.active_record", sql: "SELECT a FROM b", **more) { 1 }
      watched(slower_than: 0) { 10_050.times { query(cached: true) }; #{count}.times { query } }
    RUBY
    expect(few).to have_attributes(count: 100, summary: / in 100 repeats of .* and more from the query cache, from/)
    expect(many.summary).to match(/ in at least 25,00\d repeats/)
  end

  it "are no N+1 in batches, from the query cache, or as different lookups on one model" do
    innocent = [
      "Post.find_each(batch_size: 3) { 1 }", "Post.includes(:comments).find_each(batch_size: 3) { _1.comments.size }",
      "Post.in_batches(of: 3) { _1.pluck(:title) }", "Post.find_each(batch_size: 3, order: :desc) { 1 }",
      "Post.cache { 20.times { Post.find_by(title: 'a') } }", "Post.preload(:comments).each { _1.comments.to_a }",
      "[Post.first, Post.last, Post.find_by(title: 'a'), Post.find(2), Post.where(id: 3..4).to_a]",
      "Post.find(1)\nPost.find(2)\nPost.find(3)\nPost.find(4)\nPost.find(5)"
    ]
    guilty = ["Post.find_each(batch_size: 10) { _1.comments.to_a }", "Post.limit(3).each { _1.comments.count }"]
    outcome = run_file(with_models(<<~RUBY))
      require "stackprof_rs/rspec"
      matcher = Object.new.extend(RSpec::Matchers).make_n_plus_one_queries
      answer [#{(innocent + guilty).map { "matcher.matches?(proc { #{_1} })" }.join(",\n")}, matcher.failure_message_when_negated]
    RUBY
    expect(outcome.value[...-1]).to eq([*innocent.map { false }, true, true])
    expect(outcome.value.last.lines).to match(
      [/not to make any N\+1 queries, but counted 1/,
       /3 repeats of SELECT COUNT.*app.rb:#{line_with("limit(3)")[:line]}\. Get/]
    )
  end

  it "can be asserted on in Minitest" do
    outcome = run_file(with_models(<<~RUBY))
      %w[minitest stackprof_rs/minitest].each { require _1 }
      test = Minitest::Test.new("a")
      value = test.refute_n_plus_one_queries { Post.preload(:comments).sum { _1.comments.size } }
      test.assert_n_plus_one_queries(exactly: 1) { Post.all.each { _1.comments.to_a } }
      begin
        test.refute_n_plus_one_queries { Post.all.sum { _1.comments.size } }
      rescue Minitest::Assertion => e
        answer [value, e.message]
      end
    RUBY
    expect(outcome.value).to match([30, /30 repeats of SELECT COUNT.*app.rb:#{line_with("Post.all.sum")[:line]}/])
  end

  it "are captured and logged once for each line in development, however fast the request is" do
    run_file(with_models(<<~RUBY, posts: 4))
      ENV["RAILS_ENV"] = "development"
      %w[rails action_controller/railtie rack/mock stackprof_rs/railtie].each { require _1 }
      class App < Rails::Application
        config.load_defaults Rails::VERSION::STRING.to_f
        config.eager_load = false
        config.secret_key_base = "a" * 64
        config.logger = Logger.new("app.log")
        config.stackprof_rs.slower_than = 60
      end
      App.initialize!
      class PostsController < ActionController::Base
        def index = render(plain: Post.all.sum { _1.comments.size })
        def show = render(plain: Post.all.sum { _1.comments.length })
        def edit = render(plain: [Post.first, Post.last, Post.count, Post.find(2)].size)
      end
      App.routes.draw { %w[index show edit].each { get _1, controller: "posts", action: _1 } }
      (%w[/index /edit /show] * 3).each { Rack::MockRequest.new(App).get(_1, "HTTP_HOST" => "localhost").ok? or raise }
    RUBY
    profiles = Dir["tmp/profiles/*.pb.gz"].map { |file| Profiler::Profile.read(file) }
    stored = profiles.map { |profile| profile.findings.find { _1.kind == :n_plus_one } }
    expect(stored).to match(["def index", "def show"].map { have_attributes(count: 4, **line_with(_1)) })
    expect(File.readlines("app.log", encoding: "UTF-8").grep(/stackprof_rs/))
      .to match(%w[index show].map { /N\+1 queries in PostsController##{_1}: .* 4 repeats/ })
  end

  it "name the jobs that have the pool's connections, and not another that is as slow" do
    wait = findings_of(diagnosed(with_models(<<~RUBY))).first
      ActiveRecord::Base.connection_pool.release_connection
      jobs = Profiler::JobMiddleware.new(slower_than: 0.2, path: "profiles")
      start = ->(name, &work) { asleep(Thread.new { jobs.measure(name, &work) }) }
      jobs.measure("Warm-up") { 1 }
      start.call("Innocent") { Post.connection_pool.with_connection { Post.count } && sleep(5) }
      sleep 0.05 until Post.connection_pool.stat[:busy].zero?
      start.call("Export") { Post.connection_pool.checkout.then { |own| sleep(1) && Post.connection_pool.checkin(own) } }
      start.call("Export") { Post.connection_pool.checkout && sleep(5) }
      sleep 0.01 until Post.connection_pool.stat[:busy] == 2
      jobs.measure("Victim") { Post.count }
      (Thread.list - [Thread.main]).reject(&:name).each { _1.kill.join }
      jobs.flush
      Dir["profiles/*.gz"].map { Profiler::Profile.read(_1) }.find { _1.metadata[:name] == "Victim" }
    RUBY
    expect(wait).to have_attributes(kind: :pool_wait, summary: /both of the pool's 2 were held by Export at app.rb/,
                                    **line_with('"Victim") {'))
  end
end

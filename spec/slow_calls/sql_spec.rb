# frozen_string_literal: true

require "stackprof_rs/requests/requests"
require_relative "../support/servers"
require_relative "../support/sql_writer"

RSpec.describe "SQL in a span", :any_ruby do
  include Servers

  def clean(sql, adapter = "PostgreSQLAdapter") = StackprofRs.const_get(:Requests)::Sql.without_values(sql, adapter)

  it "keeps its shape and loses its values" do
    {
      %(SELECT "t1"."a" FROM "t1"\n WHERE a = 'it''s' AND b IN (1, 2.5e-3, 0x1F) AND c = $1 /* by='x' */ LIMIT 5) =>
        %(SELECT "t1"."a" FROM "t1" WHERE a = ? AND b IN (?, ...) AND c = $1 LIMIT ?),
      "UPDATE t SET a = $x$ it's $x$, b = E'b', c = TRUE, d = x'ff' -- it's" =>
        "UPDATE t SET a = ?, b = ?, c = ?, d = ?",
      "SELECT größe FROM t WHERE a #>> '{b}' = 'é'" => "SELECT größe FROM t WHERE a #>> ? = ?"
    }.each { |sql, cleaned| expect(clean(sql)).to eq(cleaned) }
    expect(clean(%(SELECT `a` FROM t WHERE b = "word"), "Mysql2Adapter")).to eq("SELECT `a` FROM t WHERE b = ?")
  end

  it "leaks nothing from any string, in any dialect's quoting, however it is cut" do
    random = Random.new(1)
    pieces = ["SECRET", "'", '"', "\\", "`", "$$", "/*", "*/", "--", "\n", " ", "#", "\xFF"]
    quotings = [->(text) { "'#{text.gsub("'", "''")}'" }, ->(text) { "'#{text.gsub(/['\\]/n) { "\\#{_1}" }}'" },
                ->(text) { %("#{text.gsub(/["\\]/n) { "\\#{_1}" }}") }]
    2000.times do
      quote = quotings.sample(random:)
      values = Array.new(3) { quote.call(Array.new(random.rand(6)) { pieces.sample(random:).b }.join.b) }
      sql = "#{" " * random.rand(1950..2000) if random.rand < 0.3}SELECT #{values.join(" || ")}"
      expect(clean(sql, "Mysql2Adapter")).not_to include("SECRET")
    end
  end

  {
    "SQLite3Adapter" => {
      %(SELECT "t".* FROM "t" WHERE name = "secret" OR "secret" = name) =>
        %(SELECT "t".* FROM "t" WHERE name = ? OR ? = name),
      %(SELECT "secret" AS a, b IS DISTINCT /**/ FROM "secret") => "SELECT ? AS a, b IS DISTINCT FROM ?",
      %(INSERT INTO "t" ("a", "b") VALUES ("secret", "secret")) => %(INSERT INTO "t" ("a", "b") VALUES (?, ...)),
      %(UPDATE t SET "a" = f(1, "secret" = b), "c" = "secret" RETURNING a, "secret" = b) =>
        %(UPDATE t SET "a" = f(?, ... = b), "c" = ? RETURNING a, ? = b),
      "SELECT [it's], `it's`, 'secret\\' FROM t" => "SELECT ?, ... FROM t",
      "SELECT $a(it's), 'secret'" => "SELECT ? ...",
      "PRAGMA key = secret" => "PRAGMA key = ?"
    },
    "PostgreSQLAdapter" => {
      "SELECT $é$ secret $é$, $a$ $A$ secret $a$ FROM t" => "SELECT ?, ... FROM t",
      "SELECT a$$b, a #- '{secret}', ARRAY['secret]'] FROM t" => "SELECT a$$b, a #- ?, ARRAY[?] FROM t",
      "SELECT 1 -- a\r, 'b\nsecret'" => "SELECT ? ? ...",
      "SELECT /* a /* b */ secret */ 1" => "SELECT ? ...",
      "SELECT a FROM t WHERE b LIKE 'secret\\_%' ORDER BY c" => "SELECT a FROM t WHERE b LIKE ? ORDER BY c",
      %(SET LOCAL app.tenant TO "secret") => "SET LOCAL app.tenant TO ?"
    },
    "TrilogyAdapter" => {
      "SELECT a #-secret\nFROM t #>secret" => "SELECT a FROM t",
      "SELECT a--'b\nsecret'" => "SELECT a? ...",
      "SELECT /*! 'a*/ secret' */" => "SELECT ? ...",
      "SELECT /*+ MAX_EXECUTION_TIME(50) */ `it's`, 'secret' FROM `t`" => "SELECT ?, ... FROM `t`"
    },
    "OracleEnhancedAdapter" => {
      %(SELECT q'[it's secret]', Nq'!it's secret!' FROM "T") => %(SELECT ?, ... FROM "T"),
      "SELECT q'éit's secreté' FROM t" => "SELECT ? ...",
      %(CREATE USER a IDENTIFIED BY "secret") => "CREATE USER a IDENTIFIED BY ?"
    },
    "SQLServerAdapter" => { "SELECT [a]]'], N'secret', $12.50, £12 FROM [t]" => "SELECT ?, ..., $?, £? FROM [t]" },
    nil => {
      "SELECT a FROM t WHERE b = 'secret' AND c = $1" => "SELECT a FROM t WHERE b = ? AND c = ?",
      "SELECT '''it's secret'''" => "SELECT ? ...",
      "SELECT a // secret" => "SELECT a ? ..."
    }
  }.each do |adapter, statements|
    it "follows the rules of #{adapter || "an unknown adapter"}" do
      statements.each { |sql, cleaned| expect(clean(sql, adapter)).to eq(cleaned) }
    end
  end

  it "reads other encodings as characters, and stops at bytes that it cannot read" do
    sql = "SELECT `表`, '表', 'secret' FROM t"
    %w[Shift_JIS UTF-16LE UTF-32BE].each do |encoding|
      expect(clean(sql.encode(encoding), "Mysql2Adapter")).to eq("SELECT `表`, ?, ... FROM t")
    end
    # The second byte of this character is a backslash.
    expect(clean("SELECT '表\\' secret'".encode("Shift_JIS").b, "Mysql2Adapter")).to eq("SELECT ? ...")
    expect(clean("SELECT '✀ secret'".encode("UTF-16LE").b)).to eq("...")
  end

  it "drops a value that the length limit cuts" do
    expect(clean("#{"SELECT".ljust(1997)}TRUE")).to eq("SELECT ...")
    expect(clean("#{"SELECT".ljust(1980)}q'[it's secret, and it's long]'", "OracleAdapter")).to eq("SELECT ? ...")
  end

  SqlWriter::DIALECTS.each_key do |adapter|
    it "leaks nothing from random statements for #{adapter}, also when it is not told the adapter" do
      writer = SqlWriter.new(adapter, Random.new(2))
      cleaned = Array.new(1500) { writer.statement }.product([adapter, nil]).to_h { [_1, clean(*_1)] }
      expect(cleaned.select { |_, text| text.match?(/SECRET|77/) }.first(3)).to be_empty
      expect(cleaned.values.grep(/FROM posts/).size).to be > 300
    end
  end

  it "keeps the tables and columns of what ActiveRecord sends to SQLite" do
    skip_without("active_record", "sqlite3")
    statements = run_ruby(<<~RUBY).value
      %w[logger active_record].each { require _1 }
      ActiveRecord::Base.establish_connection(adapter: "sqlite3", database: ":memory:")
      ActiveRecord::Base.connection.create_table(:posts) { |t| t.string :from; t.integer :views, :post_id; t.timestamps }
      class Post < ActiveRecord::Base; has_many :posts; end
      statements = []
      ActiveSupport::Notifications.subscribe("sql.active_record") { |*, payload| statements << payload[:sql] }
      post = Post.create!(from: "secret", views: 1)
      post.update!(from: "secret, too", views: 2)
      Post.update_counters(post.id, views: 1, touch: true)
      Post.upsert_all([{ id: 1, from: "secret", created_at: Time.now, updated_at: Time.now }])
      Post.joins(:posts).where(from: %w[secret secrets]).order(:views).limit(2).pluck(:from)
      Post.eager_load(:posts).where.not(views: 1..3).first
      Post.group(:from).sum(:views)
      Post.joins(:posts).delete_all
      answer statements.grep(/"/)
    RUBY
    cleaned = statements.map { |sql| clean(sql, "SQLite3Adapter") }
    expect(statements.size).to be >= 8
    expect(cleaned.map { _1.scan(/"\w+"/) }).to eq(statements.map { _1.scan(/"\w+"/) })
    expect(cleaned.join).not_to include("secret")
  end
end

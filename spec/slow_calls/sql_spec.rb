# frozen_string_literal: true

require "stackprof_rs/tracking"

RSpec.describe "SQL in a span", :any_ruby do
  def clean(sql, adapter = "PostgreSQLAdapter") = StackprofRs.const_get(:Tracking)::Sql.without_values(sql, adapter)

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
end

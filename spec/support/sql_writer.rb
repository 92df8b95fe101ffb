# frozen_string_literal: true

# Random statements that are quoted as each database's manual says. SECRET and 77 appear only in values and comments.
class SqlWriter
  PIECES = ["SECRET", " SECRET ", "'", '"', "\\", "`", "[", "]", "$$", "$é$", "/*", "*/", "--", "\n", "\r", " ", "#",
            "q'", "é", "表", "(", ")", ",", ".", "=", " FROM "].freeze
  DIALECTS = {
    "PostgreSQLAdapter" => %i[doubled escape_string dollars number quoted_name nested_comment dashes_to_return],
    "SQLite3Adapter" => %i[doubled double_doubled double_word number backtick_name bracket_name comment dashes],
    "Mysql2Adapter" => %i[doubled backslashed double_backslashed number backtick_name comment hash_comment minus_minus
                          versioned],
    "OracleEnhancedAdapter" => %i[doubled alternative number comment dashes],
    "SQLServerAdapter" => %i[doubled double_doubled number money bracket_name nested_comment dashes]
  }.freeze

  def initialize(adapter, random)
    @kinds = DIALECTS.fetch(adapter)
    @random = random
  end

  # Some are long enough to be cut, and some are in another encoding.
  def statement
    terms = Array.new(@random.rand(1..4)) { send(pick(*@kinds)) }
    padding = @random.rand < 0.2 ? @random.rand(1930..2000) : 0
    sql = "#{" " * padding}SELECT #{terms.join(pick(", ", "||", " = "))} FROM posts"
    encoded = sql.encode(pick("UTF-8", "UTF-8", "UTF-8", "UTF-16LE", "GB18030"))
    pick(encoded, encoded, encoded.b)
  end

  private

  def pick(*choices) = choices.sample(random: @random)

  def text = Array.new(@random.rand(6)) { pick(*PIECES) }.join

  # Random text that, with `ending` after it, has no earlier `ending`.
  def before(ending, other = ending)
    loop do
      whole = "#{text}#{ending}"
      return whole if whole.index(ending) == whole.size - ending.size && (other == ending || !whole.include?(other))
    end
  end

  def name = text.gsub("SECRET", "a")

  def doubled = "#{pick("", "N")}'#{text.gsub("'", "''")}'"
  def backslashed = "'#{text.gsub(/['\\]/) { "\\#{_1}" }}'"
  def escape_string = "E#{backslashed}"
  def double_doubled = %("#{text.gsub('"', '""')}")
  def double_backslashed = %("#{text.gsub(/["\\]/) { "\\#{_1}" }}")
  def double_word = pick('"SECRET"', 'f("SECRET")', 'a IN ("SECRET", "SECRET")', 'a IS DISTINCT FROM "SECRET"')
  def dollars = pick("$$", "$a$", "$é$", "$表1$").then { |tag| "#{tag}#{before(tag)}" }
  def marks = pick("[]", "{}", "()", "<>", "!!", "##", "éé")
  def alternative = marks.then { "#{pick("q", "nQ")}'#{_1[0]}#{before("#{_1[1]}'")}" }
  def number = pick("77", "-.77", "1.77e+77", "0x77", "1_77")
  def money = pick("$77", "£77.77")
  def minus_minus = "1--#{backslashed}"
  def versioned = "/*!50000 #{backslashed} */"

  def quoted_name = %("a#{name.gsub('"', '""')}")
  def backtick_name = "`a#{name.gsub("`", "``")}`"
  def bracket_name = "[a#{name.delete("]")}]"

  def comment = "a /* #{before("*/")} "
  def nested_comment = "a /* /* #{before("*/", "/*")} #{before("*/", "/*")} "
  def dashes = "a --#{before("\n")}"
  def dashes_to_return = "a --#{before("\r", "\n")}"
  def hash_comment = "a ##{pick("", "-", ">")}#{before("\n")}"
end

# frozen_string_literal: true

require "zlib"

# A large profile of a made-up server, written as docs/reference/file-format.md describes.
# Recording one would take minutes.
class SyntheticProfile
  FUNCTIONS = 5000
  THREADS = 8
  PERIOD_NS = 1_000_000
  VALUES = [1, PERIOD_NS, PERIOD_NS].freeze

  # With a `depth` of 3, stacks are only their leaves.
  def initialize(depth: nil)
    @random = Random.new(1)
    @strings = { "" => 0 }
    @trunks = Array.new(50) { calls(20) }
    @branches = Array.new(2000) do
      depth ? calls(depth - 3) : calls(@random.rand(5..40)) + @trunks.sample(random: @random)
    end
    @labels = Array.new(THREADS) do |id|
      { "thread_id" => (100 + id).to_s, "state" => "running" }.map { |pair| field(3, texts(*pair)) }.join
    end
  end

  # Without `stacks`, each sample is a record with a stack of its own, as other profilers write them. With it, that
  # many records hold the sums, and the samples are on the timeline.
  def write(path, samples, stacks: nil)
    Zlib::GzipWriter.open(path, Zlib::BEST_SPEED) do |file|
      values = field(2, varints(VALUES.map { |value| stacks ? value * samples / stacks : value }))
      (stacks || samples).times { |index| file.write(record(index, values)) }
      file.write(tables, stacks ? extension(samples, stacks) : "")
      @strings.each_key { |text| file.write(field(6, text)) }
    end
  end

  private

  def calls(count) = varints(Array.new(count) { 1 + @random.rand(FUNCTIONS) })

  def record(index, values)
    field(2, field(1, calls(3) + @branches[(2000 * (@random.rand**3)).to_i]) + values + @labels[index % THREADS])
  end

  def tables
    types = [%w[samples count], %w[cpu nanoseconds], %w[wall nanoseconds]].map { |type| field(1, texts(*type)) }
    locations = (1..FUNCTIONS).map { |id| field(4, field(1, id) + field(4, field(1, id) + field(2, 7))) }
    (types + locations + (1..FUNCTIONS).map { |id| function(id) }).join
  end

  def function(id)
    file = (id % 10).zero? ? "/shop/app/part#{id % 300}.rb" : "/gems/gem#{id % 30}-1.0.0/lib/part#{id % 300}.rb"
    field(5, field(1, id) + field(2, string("Part#{id % 300}#step#{id}")) + field(4, string(file)))
  end

  # The timeline's numbers are zigzag-encoded, which doubles them.
  def extension(samples, stacks)
    rest = varints([PERIOD_NS / THREADS, *VALUES].map { |value| 2 * value })
    timeline = Array.new(samples) { |index| varints([2 * (index % stacks)]) << rest }.join
    field(1001, field(1, 1) + field(2, PERIOD_NS) + field(9, "{}") + field(10, timeline))
  end

  def texts(first, second) = field(1, string(first)) + field(2, string(second))

  def string(text) = @strings[text] ||= @strings.size

  def field(number, value)
    value.is_a?(Integer) ? varints([number << 3, value]) : varints([(number << 3) | 2, value.bytesize]) << value
  end

  def varints(numbers)
    numbers.each_with_object("".b) do |number, bytes|
      (bytes << ((number & 0x7f) | 0x80)) && (number >>= 7) while number > 0x7f
      bytes << number
    end
  end
end

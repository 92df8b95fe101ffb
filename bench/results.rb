# frozen_string_literal: true

# Prints figures as they come, and keeps them for one Markdown table.
class Results
  Row = Struct.new(:title, :unit, :figures, :targets)

  class << self
    def number(value) = value.abs >= 1000 ? value.round.to_s : format("%.#{digits(value)}f", value)

    def median_with_range(values)
      range = values.size > 1 ? " (#{values.minmax.map { number(_1) }.join(" to ")})" : ""
      "#{number(values.sort[values.size / 2])}#{range}"
    end

    def mean_with_margin(mean, margin) = format("%.2f", mean) + (margin ? format(" ± %.2f", margin) : "")

    private

    def digits(value) = value.is_a?(Integer) ? 0 : [100, 10, 2].count { value.abs < _1 }
  end

  def initialize
    @rows = []
  end

  def add(title, unit, figures)
    puts "", "#{title} (#{unit})"
    figures.each { |name, text| puts format("  %-18s %s", name, text) }
    @rows << Row.new(title, unit, figures, [])
  end

  def target(text, value, limit)
    verdict = value && "#{Results.number(value)}, #{value <= limit ? "met" : "**missed**"}"
    @rows.last.targets << "at most #{limit} #{text}: #{verdict || "the peer is not installed"}"
    puts "  target: #{@rows.last.targets.last}"
  end

  def table
    rows = @rows.map do |row|
      others = row.figures.except(:stackprof_rs).map { |name, text| "#{name} #{text}" }
      [row.title, row.unit, row.figures[:stackprof_rs], others.join("<br>"), row.targets.join("<br>")]
    end
    [%w[Measure Unit stackprof_rs Beside Target], ["---"] * 5, *rows].map { "| #{_1.join(" | ")} |" }
  end
end

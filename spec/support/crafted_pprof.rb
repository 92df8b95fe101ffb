# frozen_string_literal: true

require "zlib"

# pprof files that are small, and stand for a great deal of work or memory.
module CraftedPprof
  module_function

  def varint(number) = number.digits(128).then { |digits| [*digits[..-2].map { _1 | 128 }, digits.last].pack("C*") }

  def field(number, value)
    return varint(number << 3) + varint(value) if value.is_a?(Integer)

    varint((number << 3) | 2) + varint(value.bytesize) + value.b
  end

  # The metric `wall`, and functions and locations from 1 on with these names. Each location has `inlined` frames.
  def tables(*names, inlined: 1)
    places = (1..names.size).map do |id|
      field(5, field(1, id) + field(2, id + 1)) + field(4, field(1, id) + (field(4, field(1, id)) * inlined))
    end
    [field(1, field(1, 1)), *["", "wall", *names].map { field(6, _1) }, *places].join
  end

  def sample(location, depth) = field(2, field(1, varint(location) * depth) + field(2, 1))

  def extension(fields, metadata: "{}") = field(1001, field(1, 1) + field(2, 1) + field(9, metadata) + fields)

  # Each sample has nearly a million frames, and takes a few milliseconds to read.
  def slow(samples) = Zlib.gzip(tables("f", inlined: 30)) + (Zlib.gzip(sample(1, 30_000)) * samples)

  # A timeline that goes back and forth between two stacks.
  def seesaw(depth:, turns:)
    Zlib.gzip(tables("f", "g") + sample(1, depth) + sample(2, depth) + extension(field(10, "\0\2\2\2\2\2" * turns)))
  end
end

# frozen_string_literal: true

require "zlib"

# Ways to keep a CPU busy. Each goes on for a set time, so that it is slow on any machine.
module Work
  NAME = /\A(\w+\s?)+\1\z/

  def self.for_seconds(seconds)
    finish = Process.clock_gettime(Process::CLOCK_MONOTONIC) + seconds
    yield while Process.clock_gettime(Process::CLOCK_MONOTONIC) < finish
  end

  # The pattern tries every way to split the word before it fails.
  def self.check_names = for_seconds(0.7) { "#{"a" * 17}!".match?(NAME) }

  def self.crunch = for_seconds(2) { 100_000.times.sum { _1 * _1 } }

  def self.rows = for_seconds(0.9) { Array.new(200_000) { |id| [id.to_s, [id], { id: }] } }

  def self.compress
    text = Random.new(1).bytes(1 << 20).unpack1("H*")
    for_seconds(0.7) { Zlib::Deflate.deflate(text) }
  end
end

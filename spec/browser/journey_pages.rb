# frozen_string_literal: true

# The pages of viewer_journeys.test.js. pages.rb loads this.

File.write("app/mill.rb", <<~RUBY)
  class Mill
    def fetch(seconds) = IO.pipe { |reader, _| reader.wait_readable(seconds) }

    def grind = 200.times { Ledger.book(0.001) || sift }

    def sift = Ledger.book(0.001)

    def pack
      Array.new(5000) { "sack".dup }
    end
  end
RUBY
require "./app/mill"
require "io/wait"

waits = [0.05, 0.4].map do |seconds|
  Profiler.profile { Thread.new { Mill.new.fetch(seconds) }.tap { Ledger.book(0.03) }.join }
end
waits.last.diff(waits.first).write("waiting.html")
Profiler.profile(threads: :current) { Mill.new.grind }.write("mill.html")
if Profiler.capabilities[:allocations]
  Profiler.profile(threads: :current, allocations: :exact) { Mill.new.pack }.write("memory.html")
end

steps = Array.new(30) { "main;walk;step#{_1} 1\n" }.join
folded("main;walk;walk;walk 6\nmain;skip;walk 4\n#{steps}").write("walk.html")

File.write("gems/ledger-1.0.0/audit.rb", <<~RUBY)
  module Audit
    def self.run = [large, small]
    def self.large = Ledger.add_up(0.08)
    def self.small = descend(70)
    def self.descend(depth) = depth.zero? ? needle : descend(depth - 1)
    def self.needle = Ledger.add_up(0.03)
  end
RUBY
File.write("app/nightly.rb", "Audit.run\n")
require "./gems/ledger-1.0.0/audit"
Profiler.profile(threads: :current) { require "./app/nightly" }.write("audit.html")

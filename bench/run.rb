# frozen_string_literal: true

require_relative "harness"

Dir[File.join(__dir__, "benchmarks/*.rb")].each { |file| require file }
unknown = ARGV - Bench::BENCHMARKS.keys
abort "No benchmark is named #{unknown.join(", ")}. There are: #{Bench::BENCHMARKS.keys.join(", ")}" if unknown.any?

$stdout.sync = true
puts RUBY_DESCRIPTION, "Profilers: #{Bench.installed.join(", ")}. Figures are medians, with the range of the rounds."
puts "The targets are set for Ruby 3.3 and newer." if RUBY_VERSION < "3.3"
Bench::BENCHMARKS.each { |name, body| Bench.instance_exec(&body) if ARGV.empty? || ARGV.include?(name) }
puts "", Bench::RESULTS.table

# frozen_string_literal: true

# Runs `program` or `rails` for DURATION, and fails on a crash, a hang, a wrong answer or growth.
require_relative "program_soak"
require_relative "rails_soak"
require_relative "../lib/stackprof_rs/core"

$stdout.sync = true
kind = { "program" => ProgramSoak, "rails" => RailsSoak }.fetch(ARGV.first) { abort "Usage: soak/run.rb program|rails" }
amount, unit = ENV.fetch("DURATION", "1m").match(/\A(\d+)([smh])\z/)&.captures
abort "DURATION must be like 30s or 20m" unless amount

seconds = amount.to_i * { "s" => 1, "m" => 60, "h" => 3600 }.fetch(unit)
seed = Integer(ENV.fetch("SEED") { rand(1_000_000) })
puts "#{RUBY_DESCRIPTION}\nSoaking the #{ARGV.first} for #{amount}#{unit} with SEED=#{seed}"
faults = kind.new(seed).run(seconds)
abort "Failed with SEED=#{seed}:\n#{faults.join("\n")}" if faults.any?
puts "Passed"

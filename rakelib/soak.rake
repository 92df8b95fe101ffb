# frozen_string_literal: true

desc "Run every feature at once beside threads, forks and the collector; takes DURATION=20m and SEED"
task(soak: :compile) { ruby "soak/run.rb", "program" }

desc "The same for the example app under load"
task("soak:rails" => :compile) { ruby "soak/run.rb", "rails" }

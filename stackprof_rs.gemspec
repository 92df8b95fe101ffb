# frozen_string_literal: true

require_relative "lib/stackprof_rs/version"

Gem::Specification.new do |spec|
  spec.name = "stackprof_rs"
  spec.version = StackprofRs::VERSION
  spec.authors = ["The stackprof_rs authors"]
  spec.license = "MIT"
  spec.summary = "A sampling profiler for CRuby that is cheap enough to leave on"
  spec.description = "CPU and wall-time profiles of every thread, with GVL and GC states, written as pprof."
  spec.required_ruby_version = ">= 3.1"
  spec.metadata["rubygems_mfa_required"] = "true"

  spec.files = Dir.glob(
    %w[Cargo.{toml,lock} CHANGELOG.md LICENSE.txt README.md docs/**/*.md exe/* lib/**/*.{rb,css} sig/**/*.rbs
       ext/*/{Cargo.toml,*.rs,*.rb} ext/*/{src,include}/**/*.{rs,c,h,bundle.js,css,html}],
    base: __dir__
  )
  spec.bindir = "exe"
  spec.executables = ["stackprof-rs"]
  spec.extensions = ["ext/stackprof_rs/extconf.rb"]
end

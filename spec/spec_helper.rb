# frozen_string_literal: true

require "stackprof_rs"
require "pathname"
require "stringio"
require "tmpdir"
require "zlib"

require_relative "support/go_pprof"
require_relative "support/missing_packages"
require_relative "support/rack_stack"
require_relative "support/stolen_time"
require_relative "support/subprocess"
require_relative "support/watching"
require_relative "support/work"

ROOT = File.expand_path("..", __dir__)
PORTABLE = StackprofRs.const_get(:Extension).portable?

RSpec.configure do |config|
  config.disable_monkey_patching!
  # A tag may rightly leave none in one folder of a whole run.
  config.fail_if_no_examples = !ENV.key?("SPEC_PART")
  [GoPprof, MissingPackages, StolenTime, Subprocess, Work].each { |support| config.include(support) }
  config.define_derived_metadata { |metadata| metadata[:aggregate_failures] = true }

  config.around(:example, :in_folder) do |example|
    Dir.mktmpdir("stackprof_rs_spec") { |folder| Dir.chdir(folder) { example.run } }
  end
  config.before { start_counting_stolen_time }
  config.before(:example, :yjit) { skip "this Ruby is built without YJIT" unless Subprocess.yjit? }
  config.before(:example, :linux) { skip "it needs the Linux build" if PORTABLE }
  config.before(:example, :gvl) { skip Profiler.unavailable[:gvl] unless Profiler.capabilities[:gvl] }
  config.before(:example, :perf) do
    skip Profiler.unavailable[:high_frequency] unless Profiler.capabilities[:high_frequency]
  end
  config.after { nil while Profiler.stop }
end

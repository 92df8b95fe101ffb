# frozen_string_literal: true

require_relative "ext/stackprof_rs/cargo_build"

RSPEC = ["-e", "load Gem.bin_path('rspec-core', 'rspec')", "--"].freeze

# Specs mostly use one core, so two processes work through the folders from opposite ends until they meet. Those that
# serve the example app are at one end, and the short ones in the middle.
SPEC_ORDER = %w[hazards accuracy memory record kernel api commands release . host live export findings
                slow_calls].freeze

def spec_folders(without)
  files = FileList["spec/**/*_spec.rb"].exclude { |file| file.start_with?(*without) }
  folders = files.group_by { |file| File.dirname(file.delete_prefix("spec/")) }
  folders.sort_by { |folder, _| SPEC_ORDER.index(folder) || SPEC_ORDER.index(".") }.map(&:last)
end

def run_specs(*options, without: [])
  queue = spec_folders(without)
  workers = %i[shift pop].map do |take|
    Thread.new do
      Enumerator.produce { queue.send(take) or raise StopIteration }
                .map { |part| system({ "SPEC_PART" => "1" }, RbConfig.ruby, *RSPEC, *options, *part) }
    end
  end
  abort "Some specs failed" unless workers.flat_map(&:value).all?
end

library = File.join("lib", StackprofRs::Platform::LIBRARY)
file library => FileList["Cargo.{toml,lock}", "ext/*/{Cargo.toml,build.rs}", "ext/*/{src,include}/**/*.*"] do
  CargoBuild.install(into: "lib", target: ENV.fetch("CARGO_TARGET_DIR", "target"))
end

desc "Build the extension for this Ruby; STACKPROF_RS_PORTABLE=1 gives the portable one"
task :compile do
  rm_f(library, verbose: false) unless CargoBuild.same_kind?("lib")
  Rake::Task[library].invoke if StackprofRs::Platform.any_build?
end

desc "Run the specs on this Ruby, except the exhaustive ones"
task(spec: :compile) { run_specs("--tag", "~exhaustive") }

desc "Run the slow specs and Rust tests that bin/test leaves out"
task("spec:exhaustive" => :compile) do
  sh CargoBuild.cargo, "test", "--locked", "--", "--ignored"
  run_specs("--tag", "exhaustive")
end

desc "Run every spec on this Ruby, except those under the paths that are given"
task("spec:all", [:without] => :compile) { |_, paths| run_specs(without: paths.to_a) }

desc "Run the specs that apply to the portable build: the quick ones, the shares of time, and the example app's causes"
task "spec:portable" => :compile do
  abort "Set STACKPROF_RS_PORTABLE=1" unless CargoBuild.portable?
  slow = %w[spec/accuracy/workloads_spec.rb spec/findings/example_app_spec.rb]
  run_specs("--tag", "~linux", "--tag", "~exhaustive", "--tag", "~any_ruby",
            without: %w[spec/record spec/kernel spec/live] + slow)
  slow.map { |file| Thread.new { ruby(*RSPEC, "--tag", "portable", file) } }.each(&:join)
end

desc "Run the Rust tests"
task :cargo_test do
  sh CargoBuild.cargo, "test", "--locked"
  # With --release it reuses the macros and bindings that `compile` built.
  sh CargoBuild.environment, CargoBuild.cargo, *%w[test --release --locked --package stackprof_rs]
end

desc "Run rustfmt, clippy and RuboCop"
task lint: :clippy do
  sh CargoBuild.cargo, "fmt", "--all", "--check"
  ruby "-e", "load Gem.bin_path('rubocop', 'rubocop')"
end

desc "Run clippy on the code that is built for this Ruby"
task :clippy do
  # With --release it reuses the macros and bindings that `compile` built.
  sh CargoBuild.environment, CargoBuild.cargo,
     *%w[clippy --release --locked --workspace --all-targets -- --deny warnings]
  sh CargoBuild.environment, CargoBuild.cargo,
     *%w[clippy --release --locked --package stackprof_rs --no-default-features -- --deny warnings]
end

desc "Check the signatures in sig/, and the code against them"
task typecheck: :compile do
  ruby "-e", "load Gem.bin_path('rbs', 'rbs')", "--", "-I", "sig", "validate", "--silent"
  checked = { "RBS_TEST_TARGET" => "StackprofRs,StackprofRs::*", "RBS_TEST_OPT" => "-I sig",
              "RBS_TEST_LOGLEVEL" => "error", "RBS_TEST_DOUBLE_SUITE" => "rspec" }
  specs = FileList["spec/api", "spec/slow_calls/{middleware,dashboard,triage}_spec.rb",
                   "spec/export/{continuous,pyroscope}_spec.rb"]
  sh checked, RbConfig.ruby, "-rrbs/test/setup", *RSPEC, *specs, "--tag", "~untyped", "--tag", "~exhaustive"
end

desc "Measure speed and accuracy beside stackprof and Vernier; ONLY=name,name picks benchmarks"
task(bench: :compile) { ruby "bench/run.rb", *ENV.fetch("ONLY", "").split(",") }

task default: %i[cargo_test spec]

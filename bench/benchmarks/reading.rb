# frozen_string_literal: true

require "json"
require "tmpdir"
require_relative "../synthetic_profile"

# Times whole commands, from start to exit.
module Commands
  OURS = [RbConfig.ruby, File.expand_path("../../exe/stackprof-rs", __dir__)].freeze
  QUIET = { out: File::NULL, err: File::NULL }.freeze

  def self.seconds(rounds, *command)
    Array.new(rounds) { Bench.seconds { system(*command, **QUIET, exception: true) } }
  end

  # This also has Go compile the tool, which it does once.
  def self.pprof? = system("go", "tool", "pprof", "-h", **QUIET)
end

Bench.define("report") do
  Dir.mktmpdir do |folder|
    { "each a record with its own stack" => nil, "on the timeline, over 20,000 stacks" => 50 }.each do |shape, repeats|
      tenth, whole = [100_000, 1_000_000].map do |samples|
        path = "#{folder}/#{samples}.pb.gz"
        path.tap { SyntheticProfile.new.write(path, samples, stacks: repeats && (samples / repeats)) }
      end
      times = { stackprof_rs: whole, a_tenth: tenth }.transform_values do |path|
        Commands.seconds(5, *Commands::OURS, "report", path)
      end
      # On a million records it takes about a minute, so it runs once.
      times[:pprof] = Commands.seconds(repeats ? 3 : 1, "go", "tool", "pprof", "-top", whole) if Commands.pprof?
      medians = report("Report on a million samples, #{shape}", "s", times)
      target_beside(:pprof, medians, 1.0)
      target("times a tenth of the input's", medians[:stackprof_rs] / medians[:a_tenth], 12)
    end
  end
end

Bench.define("merge") do
  rounds = Dir.mktmpdir do |folder|
    SyntheticProfile.new.write("#{folder}/request.pb.gz", 500, stacks: 100)
    isolated(:stackprof_rs) do
      one = StackprofRs::Profile.read("#{folder}/request.pb.gz")
      merge_ms = lambda do |count|
        GC.start
        began = process_cpu
        one.merge([one] * (count - 1))
        1000 * (process_cpu - began)
      end
      [200, 2000].to_h { |count| [count, Array.new(5) { merge_ms.call(count) }] }
    end
  end
  medians = report("Merge this many profiles of 500 samples", "ms of CPU", rounds)
  target("times a tenth of the input's", medians[2000] / medians[200], 12)
end

Bench.define("viewer") do
  times = Dir.mktmpdir do |folder|
    SyntheticProfile.new.write("#{folder}/large.pb.gz", 200_000, stacks: 40_000)
    system(*Commands::OURS, "convert", "#{folder}/large.pb.gz", "#{folder}/large.html", exception: true)
    JSON.parse(IO.popen(["node", File.expand_path("../viewer.js", __dir__), folder], &:read), symbolize_names: true)
  rescue Errno::ENOENT, JSON::ParserError
    nil
  end
  next puts("", "The viewer is not measured: it needs Node.js, Chromium and `npm ci`") unless times

  opening = report("Show 200,000 samples over 40,000 stacks", "ms", times[:open])
  target("ms", opening[:stackprof_rs], 2000)
  target("ms", report("Redraw a zoom, from the input to the next frame", "ms", times[:zoom]).values.max, 100)
end

# frozen_string_literal: true

require "json"
require "tmpdir"
require_relative "../synthetic_profile"

# Times whole commands, from start to exit.
module Commands
  OURS = [RbConfig.ruby, File.expand_path("../../exe/stackprof-rs", __dir__)].freeze

  # Each command's seconds in each round. One that is not installed is left out.
  def self.seconds(rounds, commands)
    run = ->(command, **options) { system(*command, out: File::NULL, err: File::NULL, **options) }
    present = commands.select { |name, command| name == :stackprof_rs || run.call(command) }
    all = Array.new(rounds) do
      present.transform_values { |command| Bench.seconds { run.call(command, exception: true) } }
    end
    present.to_h { |name, _| [name, all.map { |round| round[name] }] }
  end
end

Bench.define("report") do
  Dir.mktmpdir do |folder|
    { "each a record with its own stack" => nil, "on the timeline, over 20,000 stacks" => 50 }.each do |shape, repeats|
      tenth, whole = [100_000, 1_000_000].map do |samples|
        path = "#{folder}/#{samples}.pb.gz"
        path.tap { SyntheticProfile.new.write(path, samples, stacks: repeats && (samples / repeats)) }
      end
      times = Commands.seconds(3, stackprof_rs: [*Commands::OURS, "report", whole],
                                  a_tenth: [*Commands::OURS, "report", tenth], pprof: %W[go tool pprof -top #{whole}])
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

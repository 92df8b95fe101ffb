# frozen_string_literal: true

require "tmpdir"
require_relative "../synthetic_profile"

Bench.define("trace_dat") do
  events = 2_000_000
  Dir.mktmpdir do |folder|
    # The growth is the peak's, over what the process held with the profile read.
    write = lambda do |source, **options|
      isolated(:stackprof_rs) do
        profile = StackprofRs::Profile.read("#{folder}/#{source}.pb.gz")
        File.write("/proc/self/clear_refs", "5")
        before = [memory_kib("VmRSS"), process_cpu]
        profile.write("#{folder}/out.dat", **options)
        [process_cpu - before[1], (memory_kib("VmHWM") - before[0]) / 1024.0, File.size("#{folder}/out.dat") >> 20]
      end
    end
    { shallow: 3, deep: nil }.each do |name, depth|
      SyntheticProfile.new(depth:).write("#{folder}/#{name}.pb.gz", events, stacks: 1000)
    end

    _, deep_growth, deep_size = write.call(:deep, compression: :none)
    zstd = Array.new(3) { write.call(:shallow).first }
    seconds, growth, size = Array.new(3) { write.call(:shallow, compression: :none) }.transpose
    report("trace.dat, uncompressed, of samples three frames deep", "million events a second of CPU",
           { stackprof_rs: seconds.map { events / _1 / 1e6 } })
    target("us an event", 1e6 * median(seconds) / events, 0.5)
    report("Memory that writing #{events} events takes, by the file's size", "MiB",
           { "#{size.first} MiB" => growth, "#{deep_size} MiB" => [deep_growth] })
    target("MiB more for the larger file", deep_growth - median(growth), 1)

    convert = %W[trace-cmd convert --file-version 7 --compression zstd -i #{folder}/out.dat -o #{folder}/peer.dat]
    peer = Array.new(3) do
      before = Process.times
      system(*convert, out: File::NULL, err: File::NULL) && (Process.times.to_a.last(2).sum - before.to_a.last(2).sum)
    end
    times = { stackprof_rs: zstd, "trace-cmd": peer }.select { |_, values| values.all? }
    target_beside(:"trace-cmd", report("With zstd; trace-cmd converts the uncompressed file", "s of CPU", times), 1.0)
  end
end

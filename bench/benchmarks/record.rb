# frozen_string_literal: true

require "etc"
require "tmpdir"
require_relative "../../spec/record/programs"

# `stackprof-rs record` and perf, each as a whole command.
module RecordWork
  OURS = [RbConfig.ruby, File.expand_path("../../exe/stackprof-rs", __dir__)].freeze
  PERF = %w[perf record --call-graph dwarf --no-bpf-event --no-buildid-cache -e cpu-clock -F 1000 -o].freeze
  SECONDS = "20"

  class << self
    def run(*command)
      output = IO.popen(command, err: %i[child out], &:read)
      Process.last_status.success? ? output : raise(output)
    end

    def perf? = system("perf", "--version", out: File::NULL)

    # CPU seconds that the recorder and its report took, less the program's, and the file's megabytes. The kernel's
    # copying of stacks is billed to the program, and is in neither.
    def cost(name)
      Dir.mktmpdir do |folder|
        file = "#{folder}/profile"
        record, report = name == :perf ? [[*PERF, file], %w[perf report --stdio -i]] : ours(file)
        before = children_cpu
        jobs = run(*record, "--", NativePrograms.build("shares.c"), SECONDS).scan(/_job ([\d.]+)$/).flatten
        run(*report, file)
        [children_cpu - before - jobs.sum(&:to_f), File.size(file) / 1e6]
      end
    end

    # The recorder's peak, read as the last of the command's processes ends.
    def peak_megabytes(processes)
      script = '"$0" spawn "$1" "$0" burn 0.002 > /dev/null; grep VmHWM /proc/$PPID/status'
      recorded("sh", "-c", script, NativePrograms.build("lives.c"), processes.to_s)[/VmHWM:\s+(\d+)/, 1].to_i / 1e3
    end

    def recorded(*command) = run(*ours(File::NULL).first, "--", *command)

    private

    def ours(file) = [[*OURS, "record", "-o", file], [*OURS, "report"]]

    def children_cpu = Process.times.then { _1.cutime + _1.cstime }
  end
end

Bench.define("record") do
  names = [:stackprof_rs, *(:perf if RecordWork.perf?)]
  rounds = Array.new(3) { names.to_h { |name| [name, RecordWork.cost(name)] } }
  cpu, disk = [0, 1].map { |column| names.to_h { |name| [name, rounds.map { _1[name][column] }] } }
  target_beside(:perf, report("CPU to record #{RecordWork::SECONDS} s of a C program, and report", "s", cpu), 0.25)
  target_beside(:perf, report("The file", "MB", disk), 0.02)
end

Bench.define("record_loss") do
  script = "#{'"$0" burn 5 & ' * Etc.nprocessors} wait"
  samples, lost = RecordWork.recorded("sh", "-c", script, NativePrograms.build("lives.c"))
                            .match(/^ *Total +(\d+) +(\d+)/).captures.map(&:to_i)
  report("Samples with all #{Etc.nprocessors} cores busy for 5 s, at 1,000 Hz", "", { stackprof_rs: [samples] })
  target("samples lost", lost, 0)
end

Bench.define("record_memory") do
  peaks = [500, 5000].to_h { |count| ["#{count} processes", [RecordWork.peak_megabytes(count)]] }
  few, many = report("The recorder's peak memory, with samples in each short process", "MB", peaks).values
  target("times as much for ten times as many", many / few, 1.1)
end

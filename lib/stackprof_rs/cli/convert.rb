# frozen_string_literal: true

require_relative "profile_command"

module StackprofRs
  module CLI
    # `stackprof-rs convert`
    class Convert < ProfileCommand
      SUMMARY = "Write a profile in another format"
      HELP = <<~TEXT.freeze
        Usage: stackprof-rs convert [options] IN OUT

        #{FILES}
        OUT is - for standard output, or a file whose name gives the format:
            .pb.gz, .pprof           pprof, with all that the profile holds
            .html                    the viewer
            .folded                  folded stacks, for flamegraph.pl and speedscope
            .json                    Chrome trace events, for Perfetto
            .firefox.json[.gz]       the Firefox Profiler
            .dat                     trace-cmd and KernelShark
            .dump                    StackProf
            .txt, .md                the report
      TEXT

      private

      def define_options(parser)
        define_format(parser)
        define_metric(parser)
        parser.on("--file-version N", OptionParser::DecimalInteger, "For .dat: 7 or 6 (7)") { @options[:version] = _1 }
        parser.on("--compression NAME", "For .dat version 7: zstd or none (zstd)") { @options[:compression] = _1 }
        @filters.define(parser)
      end

      def call(files)
        raise ArgumentError, "convert needs two files, IN and OUT, not #{files.size}" unless files.size == 2

        source, target = files
        check_target(target)
        if @options.slice(:version, :compression).any? && Formats.writer(@format, target) != :to_trace_dat
          raise ArgumentError, "--file-version and --compression are for .dat files"
        end

        write(read(source), target, title_of([source]))
        0
      end
    end
  end
end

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
            .txt, .md                the report
      TEXT

      private

      def define_options(parser)
        define_format(parser)
        define_metric(parser)
        @filters.define(parser)
      end

      def call(files)
        raise ArgumentError, "convert needs two files, IN and OUT, not #{files.size}" unless files.size == 2

        source, target = files
        check_target(target)
        write(read(source), target, title_of([source]))
        0
      end
    end
  end
end

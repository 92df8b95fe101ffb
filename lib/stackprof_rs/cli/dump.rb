# frozen_string_literal: true

require_relative "dump/text"
require_relative "live_command"

module StackprofRs
  module CLI
    # `stackprof-rs dump`
    class Dump < LiveCommand
      SUMMARY = "Show what every thread of a running process is doing now"
      HELP = <<~TEXT
        Usage: stackprof-rs dump [options] PID

        Shows each thread's state, its request or job, and its backtrace, with > before the app's
        lines. It works when all threads are stuck, and when a C call never gives up the GVL.

        Examples:
            stackprof-rs dump 4105
            stackprof-rs dump --workers 4100
      TEXT

      private

      def define_options(parser)
        define_workers(parser)
        parser.on("-a", "--all-frames", "Show every frame, also those in gems") { @all_frames = true }
        define_json(parser)
      end

      def call(operands)
        all = dumps(chosen(operands), "threads")
        return print_json(processes: all).then { 0 } if @json

        print_text(all.map { DumpText.new(_1, all_frames: @all_frames, color: color?).to_s }.join("\n"))
        0
      end
    end
  end
end

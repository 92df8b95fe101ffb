# frozen_string_literal: true

require "shellwords"
require_relative "record/flags"
require_relative "record/gmon_folder"
require_relative "record/sampling"
require_relative "record/summary"

module StackprofRs
  module CLI
    # `stackprof-rs record`
    class Record < Command
      SUMMARY = "Profile the native stacks of any program"
      HELP = <<~TEXT
        Usage: stackprof-rs record [options] (-- COMMAND [ARGUMENT...] | -p PID | --cgroup PATH | -a)

        Samples C, C++, Rust and other compiled code, which needs no frame pointers, until
        the target ends or Ctrl-C. Then writes a profile, or files for gprof. Exits with
        COMMAND's status.

        With --within, it keeps only calls of the functions that match, and prints each
        slow call as it ends.

        Examples:
            stackprof-rs record -o app.html -- ./app
            stackprof-rs record -p 1234 -d 30s
            stackprof-rs record -g -o gmon -- ./app
            stackprof-rs record --within '*HandleTimer*' --slower-than 10ms -- ./app
      TEXT
      DEFAULT_OUT = "profile.pb.gz"

      def initialize
        super
        @flags = Flags.new
      end

      private

      def define_options(parser)
        parser.on("-o", "--out PATH", "--output", "A .pb.gz, .html or other file (#{DEFAULT_OUT});",
                  "with --gmon, a folder (.)") { @out = _1 }
        @flags.define(parser)
        parser.on("--event-list", "Print the names that --event takes") { @lists_events = true }
        parser.on("-g", "--gmon", "Write gmon.BUILDID.out for each binary") { @split ||= "even" }
        parser.on("-G", "--hist-split HOW", "Split gprof's histogram: none, even or flex;",
                  "implies --gmon (even)") { @split = split(_1) }
        parser.on("-f", "--force", "Replace existing gmon files") { @force = true }
      end

      def split(name)
        splits = GmonFolder::SPLITS
        Config::Type.new("one of #{splits.join(", ")}") { splits.include?(_1) }.check("--hist-split", name)
      end

      def operands(parser, arguments) = parser.order(arguments)

      def call(command)
        Extension.ensure_linux("record")
        return list_events if @lists_events

        options = { **@flags.options(command, gmon: @split), split: @split }
        prepare_output
        sampling = Sampling.new(command, options)
        Command.say("recording #{@flags.target_in_words}; Ctrl-C stops") if command.empty?
        outcome = sampling.run(@flags.duration, metadata(command, sampling))
        sampling.show([Summary.new(outcome, complete: @flags.verbose?)])
        @split ? @folder.write(outcome[:binaries], options[:event], sampling.decoded_event) : write(outcome, command)
        sampling.exit_status
      end

      def list_events
        names, has_libpfm = Native::Record.event_names
        puts names
        Command.say("install libpfm4 for the names of this CPU's own events") unless has_libpfm
        0
      end

      def prepare_output
        raise ArgumentError, "--out needs a name" if @out&.empty?
        return (@folder = GmonFolder.new(@out || ".", force: @force)).prepare if @split

        @out ||= DEFAULT_OUT
        raise ArgumentError, "#{@out} is a folder; name a file, or add --gmon" if File.directory?(@out)

        Output.check(@out)
      end

      # Arguments may hold secrets.
      def title(command) = command.any? ? Text.scrubbed(File.basename(command.first)) : @flags.target_in_words

      def metadata(command, sampling) = { "command" => title(command), "event" => sampling.decoded_event }

      def write(outcome, command)
        options = Formats.writer(nil, @out) == :to_html ? { title: title(command) } : {}
        Profile.new(outcome[:profile]).write(@out, **options)
        Command.say("wrote #{@out}")
        Command.say("to read it: stackprof-rs report #{Text.scrubbed(@out).shellescape}") if Formats.readable?(@out)
      end
    end
  end
end

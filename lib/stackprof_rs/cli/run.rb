# frozen_string_literal: true

require "shellwords"
require "tmpdir"
require_relative "child_process"
require_relative "run_plan"
require_relative "sampling_flags"

module StackprofRs
  module CLI
    # `stackprof-rs run`
    class Run < Command
      SUMMARY = "Profile a Ruby command, forked workers included"
      HELP = <<~TEXT
        Usage: stackprof-rs run [options] -- COMMAND [ARGUMENT...]

        Runs COMMAND, and profiles every Ruby process in it from start to exit. The first
        writes FILE; with app.pb.gz, each further process writes app.PID.pb.gz.
        Exits with COMMAND's status.

        Examples:
            stackprof-rs run -o app.pb.gz -- ruby app.rb
            stackprof-rs run -F 99 -- bundle exec puma
      TEXT

      def initialize
        super
        @out = "profile.pb.gz"
        @flags = SamplingFlags.new
      end

      private

      def define_options(parser)
        parser.on("-o", "--out FILE", "Where to write: .pb.gz, or .txt for a report (#{@out})") { @out = _1 }
        @flags.define(parser)
      end

      def operands(parser, arguments) = parser.order(arguments)

      def call(command)
        raise ArgumentError, "run needs a command, as in `stackprof-rs run -- ruby app.rb`" if command.empty?

        out = Options.new({ **@flags.options, out: @out }).out
        Dir.mktmpdir("stackprof_rs") do |folder|
          plan = RunPlan.new(out, folder, @flags.options)
          ChildProcess.run(environment(plan), command).tap { summarize(plan.written) }
        end
      end

      # RUBYOPT cannot quote a path, so the folders go in RUBYLIB.
      def environment(plan)
        folders = [File.dirname(__FILE__, 3), Extension.folder].map { |folder| File.expand_path(folder) }
        plan.to_environment.merge(
          "RUBYLIB" => [*folders.uniq, *ENV.fetch("RUBYLIB", "").b.split(":")].map(&:b).join(":"),
          "RUBYOPT" => "-rstackprof_rs/cli/preload #{ENV.fetch("RUBYOPT", nil)}".strip
        )
      end

      def summarize(paths)
        return Command.say("no profile was written: no Ruby process ran to its exit") if paths.empty?

        names = paths.map { |path| path.delete_prefix("#{Dir.pwd.b}/").force_encoding(Encoding::UTF_8) }
        names.each { |name| Command.say("wrote #{name}") }
        first = names.include?(@out) ? @out : names.first
        return if Formats.writer(nil, first) == :to_s || !first.valid_encoding?

        Command.say("to read it: stackprof-rs report #{first.shellescape}")
      end
    end
  end
end

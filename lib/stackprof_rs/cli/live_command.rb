# frozen_string_literal: true

require_relative "../live/processes"
require_relative "profile_command"

module StackprofRs
  module CLI
    # What the commands that look into a running process share.
    class LiveCommand < ProfileCommand
      JSON_VERSION = 1
      # In seconds. A process gives up on its own Ruby sooner, and says why.
      PATIENCE = 8

      private

      def processes = @processes ||= Extension.ensure_linux("looking into a process") || Live::Processes.new

      def define_workers(parser) = parser.on("-w", "--workers", "Also its child processes") { @workers = true }

      def define_json(parser) = parser.on("--json", "Print JSON, for scripts") { @json = true }

      def define_duration(parser, help)
        parser.on("-d", "--duration TIME", help) { @seconds = Config::TIME.read("--duration", _1) }
      end

      def chosen(operands)
        raise ArgumentError, "give one process id, which `stackprof-rs ps` shows" unless operands in [/\A\d+\z/]

        processes.chosen(operands.first.to_i, workers: @workers)
      end

      # The block's value for each, unless it fails. That is said, and raised if no other is left.
      def each_that_works(all)
        outcomes = all.map do |one|
          yield one
        rescue Error => e
          e
        end
        failures, values = outcomes.partition { _1.is_a?(Error) }
        last = failures.pop if values.empty?
        failures.each { Command.say(_1.message) }
        last ? raise(last) : values
      end

      # All are asked before any is waited for.
      def dumps(pids, command)
        deadline = Clock.now + PATIENCE
        each_that_works(each_that_works(pids) { processes.connect(_1, command:) }) do |connection|
          { pid: connection.pid, command: processes.title(connection.pid), **connection.dump(deadline).compact }
        end
      end

      # Connections to those that have begun to record.
      def started(pids, **command)
        deadline = Clock.now + PATIENCE
        each_that_works(each_that_works(pids) { processes.connect(_1, **command) }) { |it| it.receive(deadline) && it }
      end

      # Without the thread that recorded it.
      def profile_of(pprof, labels = {}) = Profile.new(Native::Profile.parse(Native.labelled_window(pprof, labels)))

      def print_json(facts) = print_text("#{Native.json(Metadata.plain({ version: JSON_VERSION, **facts }))}\n")
    end
  end
end

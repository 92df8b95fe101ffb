# frozen_string_literal: true

require_relative "../live/wording"
require_relative "live_command"

module StackprofRs
  module CLI
    # `stackprof-rs ps`
    class Ps < LiveCommand
      SUMMARY = "List the processes that you can look into, and their requests"
      HELP = <<~TEXT
        Usage: stackprof-rs ps [options]

        Lists the processes that `dump`, `top` and `attach` can reach, each under its parent,
        with the requests and jobs that it is working on and their ages.

        Example:
            stackprof-rs ps
      TEXT

      private

      def define_options(parser) = define_json(parser)

      def call(operands)
        raise ArgumentError, "ps takes no process id; for one process, use dump" if operands.any?

        all = reachable
        return print_json(processes: all).then { 0 } if @json

        all.empty? ? Command.say("no process is listening. #{Live::Processes::HOW_TO_LISTEN}") : print_tree(all)
        0
      end

      # `parent` is its nearest ancestor in the list.
      def reachable
        deadline = Clock.now + (PATIENCE / 4)
        connections = processes.listening.filter_map { connect(_1) }
        connections.map do |connection|
          pid = connection.pid
          parent = (processes.ancestors(pid) & connections.map(&:pid)).first
          { pid:, parent:, command: processes.title(pid), **requests_of(connection, deadline) }
        end
      end

      def connect(pid)
        processes.connect(pid, command: "requests")
      rescue Error
        nil
      end

      def requests_of(connection, deadline)
        connection.dump(deadline).slice(:requests)
      rescue Error => e
        { requests: nil, error: e.message }
      end

      def print_tree(all)
        lines = ["    PID  COMMAND", *branch(all.group_by { _1[:parent] }, nil, "")]
        print_text(lines.map { "#{Text.printable(_1)}\n" }.join)
      end

      def branch(by_parent, parent, indent)
        by_parent.fetch(parent, []).flat_map do |process|
          details = process[:requests]&.map { request_line(_1) } || [process[:error]]
          ["#{process[:pid].to_s.rjust(7)}  #{indent}#{"\\_ " if parent}#{process[:command]}",
           *details.map { "#{" " * 13}#{indent}#{_1}" },
           *branch(by_parent, process[:pid], parent ? "#{indent}   " : "")]
        end
      end

      def request_line(request)
        words = Live::Wording
        "#{words.age(request[:seconds]).rjust(7)}  #{words.request(request)}  #{words.present_line(request)}".rstrip
      end
    end
  end
end

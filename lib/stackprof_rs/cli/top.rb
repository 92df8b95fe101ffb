# frozen_string_literal: true

require_relative "live_command"
require_relative "top/tables"
require_relative "top/terminal"

module StackprofRs
  module CLI
    # `stackprof-rs top`
    class Top < LiveCommand
      SUMMARY = "Watch where a running process spends its time"
      HELP = <<~TEXT
        Usage: stackprof-rs top [options] PID

        Shows time by state and the hottest methods, lines of the app and endpoints, over the last
        few seconds. 100% is one busy thread. If the output is a pipe, it prints once a second.

        Keys: c for CPU time, w for wall time, s to sort by self or total, p to pause, q to quit.

        Examples:
            stackprof-rs top --workers 4100
            stackprof-rs top -d 5s -m wall 4105 > top.txt
      TEXT
      # Windows are a second long.
      WINDOWS_SHOWN = 5
      ROWS_IN_A_PIPE = 40
      KEYS = "c CPU   w wall   s self or total   p pause   q quit"
      SILENT = "No Ruby has run for a while: a C call may hold the GVL. `stackprof-rs dump` shows which."

      def initialize
        super
        @view = { metric: :cpu, sort: :self_value }
        @windows = {}
        @tables = nil
        @is_paused = false
      end

      private

      def define_options(parser)
        define_workers(parser)
        define_duration(parser, "Quit after this long")
        parser.on("-m", "--metric NAME", %w[cpu wall], "cpu or wall (cpu)") { @view[:metric] = _1.to_sym }
      end

      def call(operands)
        @connections = started(chosen(operands), command: "windows")
        pid = operands.first.to_i
        @title = "#{pid}#{" and its workers" if @workers}: #{processes.title(pid)}"
        @heard_at = Clock.now
        @deadline = @heard_at + (@seconds || Float::INFINITY)
        terminal?($stdout) && $stdin.tty? ? TopTerminal.open { watch(_1) } : print_plainly
        Command.say("process #{pid} has ended") if @connections.empty?
        0
      end

      def going_on? = @connections.any? && Clock.now < @deadline

      def watch(terminal)
        while going_on?
          refresh if take_windows && !@is_paused
          height, width = terminal.size
          terminal.draw([@title, *body(height - 2)].take(height - 1), "#{"PAUSED   " if @is_paused}#{KEYS}", width)
          IO.select([$stdin, *@connections], nil, nil, 0.2)
          return if terminal.keys.map { press(_1) }.include?(:quit)
        end
      end

      def press(key)
        case key
        when "q", "\C-c", "\C-d" then :quit
        when "c", "w" then @view[:metric] = key == "c" ? :cpu : :wall
        when "s" then @view[:sort] = @view[:sort] == :self_value ? :total_value : :self_value
        when "p", " " then @is_paused = !@is_paused
        end
      end

      # Each worker's windows come at their own moment.
      def print_plainly
        while going_on?
          sleep 1.1
          refresh if take_windows
          lines = ["#{Clock.time.getutc.strftime("%T UTC")} #{@title}", *body(ROWS_IN_A_PIPE), ""]
          return unless print_text(lines.map { "#{Text.printable(_1)}\n" }.join)
        end
      end

      def body(rows)
        return [SILENT] if Clock.now - @heard_at > WINDOWS_SHOWN

        @tables ? @tables.lines(rows, **@view) : ["Waiting for the first samples"]
      end

      # Returns whether any have come.
      def take_windows
        heard_at = @heard_at
        @connections.each do |connection|
          while (pprof = connection.ready_message)
            @windows[connection] = [*@windows[connection], profile_of(pprof)].last(WINDOWS_SHOWN)
            @heard_at = Clock.now
          end
        end
        @windows = @windows.slice(*@connections.tap { |all| all.reject!(&:ended?) })
        @heard_at != heard_at && @windows.any?
      end

      def refresh
        seconds = @windows.values.map { |own| own.sum(&:duration) }.max
        @tables = TopTables.new(sum(@windows.values.flatten), seconds, processes.folder(@windows.keys.first.pid))
      end
    end
  end
end

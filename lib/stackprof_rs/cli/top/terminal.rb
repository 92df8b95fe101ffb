# frozen_string_literal: true

module StackprofRs
  module CLI
    # The whole terminal for as long as a block runs. It is left as it was, however the block ends.
    class TopTerminal
      # The alternate screen, no cursor, and no wrapping, since a character may be wider than one column.
      ENTER = "\e[?1049h\e[?25l\e[?7l"
      LEAVE = "\e[?7h\e[?25h\e[?1049l"
      USUAL_SIZE = [24, 80].freeze
      HEADING = /\A +SELF/

      def self.open
        require "io/console"
        $stdout.sync = true
        $stdin.raw do
          $stdout.write(ENTER)
          yield new
        ensure
          $stdout.write(LEAVE)
        end
      end

      # Rows and columns.
      def size = $stdout.winsize.then { _1.all?(&:positive?) ? _1 : USUAL_SIZE }

      # The keys that have been pressed. The end of the input counts as Ctrl-D.
      def keys
        typed = $stdin.read_nonblock(64, exception: false) || "\C-d"
        typed.is_a?(String) ? typed.chars : []
      end

      def draw(lines, footer, width)
        rows = lines.map.with_index { |line, index| row(line, width, (1 if index.zero? || HEADING.match?(line))) }
        screen = "\e[H#{rows.map { "#{_1}\r\n" }.join}\e[J\e[#{size.first};1H#{row(footer, width, 7)}"
        $stdout.write(@screen = screen) unless screen == @screen
      end

      private

      def row(text, width, style) = "\e[K\e[#{style || 0}m#{Text.printable(text)[0, width]}\e[0m"
    end
  end
end

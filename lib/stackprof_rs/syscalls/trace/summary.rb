# frozen_string_literal: true

module StackprofRs
  class Trace
    # Rows by number of calls, most first. Prints as a table.
    class Summary
      include Enumerable

      # `duration` is in seconds. `syscalls` counts the row's calls by name, and `app_lines` by the app's line.
      Row = Struct.new(:key, :calls, :errors, :duration, :syscalls, :app_lines)
      NO_LINE = { line: "(no Ruby line)", app_line: "(no line of the app)" }.freeze
      JIT = "(Ruby's JIT compiler)"
      NAMES_SHOWN = 4
      APP_LINES_SHOWN = 3
      private_constant :NO_LINE, :JIT, :NAMES_SHOWN, :APP_LINES_SHOWN

      def initialize(native, by)
        unless %i[name line app_line].include?(by)
          raise ArgumentError, "by must be :app_line, :name or :line, not #{by.inspect}"
        end

        @by = by
        @native = native
        @dropped = native.dropped
        groups = native.tallies.group_by { |name, stack| key(name, stack) }
        @rows = groups.map { |key, tallies| row(key, tallies) }.sort_by { |row| [-row.calls, row.key] }.freeze
      end

      def each(&block) = block_given? ? tap { @rows.each(&block) } : @rows.each

      # A row by its place or its key.
      def [](index) = index.is_a?(String) || index.is_a?(Symbol) ? find { |row| row.key == index.to_s } : @rows[index]

      def size = @rows.size

      def empty? = @rows.empty?

      def last(...) = @rows.last(...)

      def to_s(limit: nil)
        shown = limit ? first(limit) : @rows
        [line("calls", "errors", "seconds", @by == :name ? "syscall" : "line"),
         *shown.flat_map { |row| [figures(row.calls, row.errors, row.duration, caption(row)), *callers(row)] },
         *(line("", "", "", "and #{size - shown.size} more") if shown.size < size),
         *footer].join("\n")
      end

      def inspect = "#<#{self.class}\n#{to_s(limit: 20)}>"

      private

      def key(name, stack)
        return name if @by == :name
        # YJIT makes its code writable each time that it compiles, which is no doing of the line that was running.
        return JIT if name == "mprotect" && defined?(RubyVM::YJIT) && RubyVM::YJIT.enabled?

        (@by == :line ? @native.location(stack) : @native.app_location(stack)) || NO_LINE[@by]
      end

      def row(key, tallies)
        _, _, calls, errors, nanoseconds = tallies.transpose
        app_lines = key == JIT ? {} : counts(tallies) { |_, stack| @native.app_location(stack) }
        Row.new(key, calls.sum, errors.sum, nanoseconds.sum / 1e9, counts(tallies, &:first), app_lines).freeze
      end

      # Most first.
      def counts(tallies, &)
        sums = tallies.group_by(&).except(nil).transform_values { |own| own.sum { |tally| tally[2] } }
        sums.sort_by { |name, calls| [-calls, name] }.to_h
      end

      # For a line in a library: the app's lines that led to it.
      def callers(row)
        shown = @by == :line ? row.app_lines.except(row.key).first(APP_LINES_SHOWN) : []
        shown.map { |app_line, calls| line("", "", "", "  #{calls} from #{Text.printable(app_line)}") }
      end

      def footer
        total = figures(sum(&:calls), sum(&:errors), sum(&:duration), "total")
        @dropped.zero? ? [total] : [total, "#{@dropped} more events were dropped; raise max_events"]
      end

      def caption(row)
        return row.key if @by == :name

        names = row.syscalls.first(NAMES_SHOWN).map { |name, calls| "#{calls} #{name}" }
        "#{Text.printable(row.key)}  (#{names.join(", ")}#{", ..." if row.syscalls.size > NAMES_SHOWN})"
      end

      def figures(calls, errors, seconds, text) = line(calls.to_s, errors.to_s, format("%.6f", seconds), text)

      def line(calls, errors, seconds, text) = "#{calls.rjust(9)} #{errors.rjust(8)} #{seconds.rjust(11)}  #{text}"
    end
  end
end

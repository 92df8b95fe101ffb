# frozen_string_literal: true

module StackprofRs
  class Trace
    # Rows by number of calls, most first. Prints as a table.
    class Summary
      include Enumerable

      # `duration` is in seconds, and `syscalls` counts the row's calls by name.
      Row = Struct.new(:key, :calls, :errors, :duration, :syscalls)
      NO_LINE = "(no Ruby line)"
      NAMES_SHOWN = 4
      private_constant :NO_LINE, :NAMES_SHOWN

      def initialize(native, by)
        raise ArgumentError, "by must be :name or :line, not #{by.inspect}" unless %i[name line].include?(by)

        @by = by
        @dropped = native.dropped
        groups = native.tallies.group_by { |name, stack| by == :name ? name : native.location(stack) || NO_LINE }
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
         *shown.map { |row| figures(row.calls, row.errors, row.duration, caption(row)) },
         *(line("", "", "", "and #{size - shown.size} more") if shown.size < size),
         *footer].join("\n")
      end

      def inspect = "#<#{self.class}\n#{to_s(limit: 20)}>"

      private

      def row(key, tallies)
        _, _, calls, errors, nanoseconds = tallies.transpose
        names = tallies.group_by(&:first).map { |name, own| [name, own.sum { |tally| tally[2] }] }
        Row.new(key, calls.sum, errors.sum, nanoseconds.sum / 1e9, names.sort_by { |name, n| [-n, name] }.to_h).freeze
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

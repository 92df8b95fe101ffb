# frozen_string_literal: true

module StackprofRs
  module CLI
    class Record < Command
      # The table of how well each process was sampled.
      class Summary
        HEADINGS = {
          pid: "PID", samples: "Samples", lost: "Lost", cut: "Cut", deepest: "Deepest", name: "Command",
          unwound_by: "Unwound by"
        }.freeze
        TEXTS = %i[name unwound_by].freeze
        MOST_ROWS = 30

        def initialize(outcome, complete:)
          @processes, @lost, @notes = outcome.values_at(:processes, :lost, :notes)
          @shown = complete ? @processes.size : MOST_ROWS
        end

        def to_s = [*table, *@notes.map { Text.printable(_1) }].join("\n")

        private

        def table
          rest = @processes.drop(@shown)
          rows = [HEADINGS, *@processes.first(@shown).map { { **_1, lost: _1[:lost] || "?" } }]
          rows << { **sum(rest), name: "#{rest.size} more; -v lists them" } if rest.any?
          rows << { **sum(@processes), pid: "Total", lost: @lost }
          HEADINGS.keys.map { |key| column(rows, key) }.transpose.map { _1.join("  ").rstrip }
        end

        def sum(rows)
          { samples: rows.sum { _1[:samples] }, cut: rows.sum { _1[:cut] }, deepest: rows.map { _1[:deepest] }.max }
        end

        def column(rows, key)
          cells = rows.map { Text.printable(_1[key]) }
          width = cells.map(&:size).max
          cells.map { TEXTS.include?(key) ? _1.ljust(width) : _1.rjust(width) }
        end
      end
    end
  end
end

# frozen_string_literal: true

module StackprofRs
  module Requests
    module Sql
      # SQLite reads "word" as a string if no column has that name. So a word stays only if the statement also has it
      # in a place for names. The text comes with single spaces, and without comments or other values.
      module SqliteNames
        QUOTED = /"[[:word:]]++"/
        LIST = /#{QUOTED}(?: ?, ?#{QUOTED})*+/
        KEYWORD_START = /(?<![[:word:]"$@:#[:^ascii:]])/
        PLACES = [
          /#{QUOTED}(?= ?\.(?!\d))/,
          /(?<=\.)#{QUOTED}/,
          /#{KEYWORD_START}(?:FROM|JOIN|INTO|UPDATE|TABLE|INDEX|AS) #{QUOTED}/i,
          /#{QUOTED} AS \(/i,
          /#{KEYWORD_START}(?:INTO [[:word:]".]++|ON CONFLICT|USING) ?\(#{LIST}\)/i,
          /\APRAGMA (?:table_x?info|index_(?:list|x?info)|foreign_key_list)\(#{QUOTED}\)/i,
          # A string could stand here too, but this is how ActiveRecord asks for a new row's id.
          /\AINSERT .* RETURNING \K#{LIST}\z/
        ].freeze
        INNERMOST_PARENTHESES = /\([^()]*+(?:\)|\z)/
        ASSIGNMENTS = /#{KEYWORD_START}SET (.*?)(?:#{KEYWORD_START}(?:FROM|WHERE|RETURNING|ORDER|LIMIT)\b(?!")|;|\z)/i

        class << self
          def without_strings(text)
            clauses = text.gsub(/DISTINCT FROM/i, "=")
            names = [*PLACES.flat_map { |place| clauses.scan(place) }, *assigned(clauses)].join(" ").scan(QUOTED)
            text.gsub(QUOTED) { |word| names.include?(word) ? word : "?" }
          end

          private

          def assigned(text)
            return [] unless text.match?(/SET /i)

            outermost = text.dup
            nil while outermost.gsub!(INNERMOST_PARENTHESES, " ? ")
            outermost.scan(ASSIGNMENTS).flatten.flat_map { |list| list.scan(/(?:\A|,) ?#{QUOTED} ?=/o) }
          end
        end
      end
    end
  end
end

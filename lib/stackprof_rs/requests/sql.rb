# frozen_string_literal: true

require_relative "sql/dialects"
require_relative "sql/sqlite_names"

module StackprofRs
  module Requests
    # Takes the values and the comments out of SQL. Where it is not certain what ends a value, it takes out the rest.
    module Sql
      LONGEST = 2000
      # In an unknown encoding, a byte that looks like a quote may be half of a character. UTF-16 has NULs, and
      # ISO-2022 has escapes.
      READABLE = /\A[^\0\e\uFFFD]*/
      # Settings and passwords may be bare words, or be quoted as names are.
      BARE_VALUE = /(?:(?:\A|;)\s?(?:SET|PRAGMA|ALTER\s(?:SYSTEM|SESSION|ROLE|USER|DATABASE))\s[^;=]*?
                       (?:=|\bTO\b|\bTIME\sZONE\b|key\s?(?=\())
                     | \bIDENTIFIED\sBY\b)\s?\K.+/ix
      WORD_VALUES = %w[true false].freeze

      class << self
        def without_values(sql, adapter_name)
          text, cut = readable_start(sql.to_s)
          dialect = Dialects.of(adapter_name)
          text = text.gsub(dialect) { stand_in(Regexp.last_match) }.gsub(/\s+/, " ").strip
          text = SqliteNames.without_strings(text) if dialect.equal?(Dialects::SQLITE)
          text = text.sub(BARE_VALUE, "?").gsub(/\?(?:\s*+,\s*+\?)++/, "?, ...")
          cut ? "#{text.delete_suffix(" ...")} ...".lstrip : text
        end

        private

        # As much as is kept, in UTF-8, and whether there was more. Half a word could be half of TRUE, so it goes.
        def readable_start(sql)
          whole = Text.of(sql[0, LONGEST + 1])
          text = whole.byteslice(0, LONGEST).scrub[READABLE]
          text == whole ? [text, false] : [text.sub(/\b\w++\z/, ""), true]
        end

        def stand_in(token)
          return WORD_VALUES.include?(token[0].downcase) ? "?" : token[0] if token[:name]
          return " " if token[:comment]

          token[:unclear] ? "? ..." : "?"
        end
      end
    end
  end
end

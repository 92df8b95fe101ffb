# frozen_string_literal: true

module StackprofRs
  module Tracking
    # Takes the values and the comments out of SQL. Where dialects disagree on what ends a value, it takes out more.
    module Sql
      LONGEST = 2000
      TOKEN = %r{
          (?<name>    `[^`'"]*+` | \$\d++ | (?![xXbBeEnN]')[a-zA-Z_\x80-\xFF][\w$\x80-\xFF]*+ )
        | (?<quoted>  "\w++"(?!") )
        | (?<value>   [xXbBeEnN]?'(?:[^'\\]|'')*+' | "(?:[^"\\]|"")*+" | \$(?<tag>\w*+)\$.*?\$\k<tag>\$
                    | \.?\d[\w.]*+(?:(?<=[eE])[-+]\d++)? )
        | (?<comment> /\*(?:(?!/\*).)*?\*/ | --[^\n]*+ )
        | (?<unclear> (?:['"] | \$\w*+\$ | /\* | \#(?![>-])).* )
      }mnx
      WORD_VALUES = %w[true false].freeze
      # Elsewhere, double quotes may hold a string.
      QUOTES_NAMES = /postg|sqlite|oracle|cockroach/i

      class << self
        def without_values(sql, adapter_name)
          text = sql.to_s.byteslice(0, LONGEST).b.gsub(TOKEN) { stand_in(Regexp.last_match, adapter_name) }
          text = text.gsub(/\?(?:\s*+,\s*+\?)++/, "?, ...").gsub(/\s+/, " ").strip
          Text.scrubbed("#{text}#{" ..." if sql.to_s.bytesize > LONGEST}")
        end

        private

        def stand_in(token, adapter_name)
          return WORD_VALUES.include?(token[0].downcase) ? "?" : token[0] if token[:name]
          return token[0] if token[:quoted] && QUOTES_NAMES.match?(adapter_name)
          return " " if token[:comment]

          token[:unclear] ? "? ..." : "?"
        end
      end
    end
  end
end

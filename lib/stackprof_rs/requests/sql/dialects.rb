# frozen_string_literal: true

module StackprofRs
  module Requests
    module Sql
      # For each database, a Regexp that finds the next name, value or comment. What it matches as `unclear` runs to
      # the end of the text: an opening that is never closed, or whose end depends on the server's settings.
      module Dialects
        WORD = /(?![xXbBeEnN]')[\p{L}_][[:word:]]*+/
        NUMBER = /\.?\d[\w.]*+(?:(?<=[eE])[-+]\d++)?/
        # Whether a backslash escapes a quote is a setting. After other than ASCII, it may be half of a character.
        STRING = /[xXbBeEnN]?'(?:[^'\\]|''|(?<=[[:ascii:]])\\[^'])*+'/
        DOUBLE_QUOTED = /"(?:[^"\\]|""|(?<=[[:ascii:]])\\[^"])*+"/
        QUOTED_NAME = /"[[:word:]]++"(?!")/
        BACKTICK_NAME = /`[[:word:] ]++`(?!`)/
        BRACKET_NAME = /\[[\p{L}_][[:word:] ]*+\](?!\])/
        # Databases disagree on whether a lone carriage return ends a line, and on whether comments nest.
        REST_OF_LINE = /[^\r\n]*+(?=\r?\n|\z)/
        BLOCK_COMMENT = %r{/\*(?:(?!/\*).)*?\*/}m
        COMMENT = /--#{REST_OF_LINE}|#{BLOCK_COMMENT}/
        # MySQL reads `--1` as arithmetic, and the inside of /*! */ and /*+ */ as SQL.
        MYSQL_COMMENT = %r{--(?=\s|\z)#{REST_OF_LINE} | (?!/\*M?[!+])#{BLOCK_COMMENT} | /\*M?[!+][\w\s(),.=@]*+\*/}x
        DOLLAR_TAG = /\$(?:[a-zA-Z_[:^ascii:]][\w[:^ascii:]]*+)?\$/
        ORACLE_STRING = /[nN]?[qQ]'(?:\[.*?\]|\{.*?\}|\(.*?\)|<.*?>|(?<mark>[!-~&&[^\[{(<']]).*?\k<mark>)'/m
        # SQLite takes all of `$name(it's)` as one parameter.
        TCL_PARAMETER = /[$@:#][[:word:]$:]++\(/

        def self.tokens(name:, value:, comment: COMMENT, unclear: /(?!)/)
          %r{(?<name>#{name}) | (?<value>#{value}) | (?<comment>#{comment})
             | (?<unclear>(?:[xXbBeEnN]?' | " | /\* | -- | #{unclear}).*)}mx
        end
        private_class_method :tokens

        POSTGRESQL = tokens(
          name: /#{QUOTED_NAME} | \$\d++ | (?![xXbBeEnN]')[a-zA-Z_[:^ascii:]][\w$[:^ascii:]]*+/x,
          value: /#{STRING} | #{DOUBLE_QUOTED} | (?<tag>#{DOLLAR_TAG}).*?\k<tag> | (?>#{NUMBER})(?!\$)/mx,
          unclear: /#{DOLLAR_TAG}|\d/
        )
        # A backslash is never special here. SqliteNames goes on to decide which quoted names are strings after all.
        SQLITE = tokens(
          name: /#{QUOTED_NAME} | #{BACKTICK_NAME} | #{BRACKET_NAME} | \$\d++(?![[:word:]$:(]) | #{WORD}/x,
          value: /[xXbBeEnN]?'(?:[^']|'')*+' | "(?:[^"]|"")*+" | `(?:[^`]|``)*+` | \[[^\]]*+\] | #{NUMBER}/x,
          unclear: /[`\[]|#{TCL_PARAMETER}/
        )
        MYSQL = tokens(
          name: /#{BACKTICK_NAME} | #{WORD}/x,
          value: /#{STRING} | #{DOUBLE_QUOTED} | `(?:[^`]|``)*+` | #{NUMBER}/x,
          comment: /#{MYSQL_COMMENT}|\##{REST_OF_LINE}/,
          unclear: /[`#]|#{DOLLAR_TAG}/
        )
        ORACLE = tokens(
          name: /#{QUOTED_NAME} | (?![nN]?[qQ]')#{WORD}/x,
          value: /#{ORACLE_STRING} | (?<![qQ])#{STRING} | "[^"]*+" | (?>#{NUMBER})(?!')/x,
          unclear: /[nN]?[qQ]'|\d/
        )
        SQL_SERVER = tokens(
          name: /#{BRACKET_NAME} | #{WORD}/x,
          value: /#{STRING} | #{DOUBLE_QUOTED} | \[(?:[^\]]|\]\])*+\] | #{NUMBER}/x,
          unclear: /\[/
        )
        # Stops at anything that opens a value or a comment in some database.
        UNKNOWN = tokens(
          name: /#{BACKTICK_NAME} | #{BRACKET_NAME} | (?![nN]?[qQ]')#{WORD}/x,
          value: /(?![xXbBeEnN]?''')(?<![qQ])#{STRING} | (?!""")#{DOUBLE_QUOTED} | \$\d++(?![[:word:]$:(])
                  | (?>#{NUMBER})(?!')/x,
          comment: MYSQL_COMMENT,
          unclear: %r{[`\[\{$\#\d] | // | [nN]?[qQ]' | #{TCL_PARAMETER}}x
        )
        BY_ADAPTER = {
          /postg|cockroach/i => POSTGRESQL, /sqlite/i => SQLITE, /mysql|trilogy/i => MYSQL, /oracle/i => ORACLE,
          /sqlserver/i => SQL_SERVER
        }.freeze

        def self.of(adapter_name) = BY_ADAPTER.find { |pattern, _| pattern.match?(adapter_name) }&.last || UNKNOWN
      end
    end
  end
end

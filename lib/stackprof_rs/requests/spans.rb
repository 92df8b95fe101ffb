# frozen_string_literal: true

require_relative "sql"

module StackprofRs
  module Requests
    # Turns a slow call's ActiveSupport events, which the extension has only noted, into the spans of its capture.
    class Spans
      # For a capture's metadata.
      def self.losses(spans, queries) = spans.zero? ? {} : { spans_dropped: spans, queries_dropped: queries }

      # Each event is a kind, a start, an end, a name, a detail, an adapter, a file, a line and a count of rows. The
      # detail is SQL with its values still in, a cache's hit or an action. The rest are a query's, whose adapter is the
      # class of its connection.
      def initialize(events)
        @events = events
        @scrubbed = Hash.new { |known, (sql, adapter)| known[[sql, adapter]] = Sql.without_values(sql, adapter&.name) }
      end

      def to_a
        @events.map do |(kind, start_ns, finish_ns, *details)|
          [kind.end_with?("sql") ? "sql" : kind.name, start_ns, finish_ns,
           Text.pairs(attributes(kind, *details)).compact]
        end
      end

      private

      def attributes(kind, name, detail, *of_query)
        case kind
        when :view then { name: relative(name) }
        when :cache then { name: name[/\w+/], hit: detail }
        when :controller then { name: "#{Text.of(name)}##{Text.of(detail)}" }
        else { name: query_name(kind, name), **query(detail, *of_query), async: (true if kind == :async_sql) }
        end
      end

      def query(sql, adapter, file, line, rows) = { sql: @scrubbed[[sql, adapter]], file:, line:, rows: }

      def query_name(kind, name) = kind == :cached_sql ? "CACHE" : name || "SQL"

      def relative(path) = defined?(::Rails.root) ? path&.to_s&.delete_prefix("#{::Rails.root}/") : path
    end
  end
end

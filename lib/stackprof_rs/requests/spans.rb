# frozen_string_literal: true

require_relative "sql"

module StackprofRs
  module Requests
    # Turns a slow request's ActiveSupport events, which the extension has only noted, into the spans of its capture.
    class Spans
      # Each event is a kind, a start, an end, a name, a detail and an adapter. The detail is SQL with its values still
      # in, a cache's hit or an action. The adapter is the class of the SQL's connection.
      def initialize(events)
        @events = events
        @scrubbed = Hash.new { |known, (sql, adapter)| known[[sql, adapter]] = Sql.without_values(sql, adapter&.name) }
      end

      def to_a
        @events.map do |(kind, start_ns, finish_ns, *details)|
          [kind == :async_sql ? "sql" : kind.name, start_ns, finish_ns, Text.pairs(attributes(kind, *details)).compact]
        end
      end

      private

      def attributes(kind, name, detail, adapter)
        case kind
        when :view then { name: relative(name) }
        when :cache then { name: name[/\w+/], hit: detail }
        when :controller then { name: "#{Text.of(name)}##{Text.of(detail)}" }
        else { name: query_name(name), sql: @scrubbed[[detail, adapter]], async: (true if kind == :async_sql) }
        end
      end

      def query_name(name) = name == true ? "CACHE" : name || "SQL"

      def relative(path) = defined?(::Rails.root) ? path&.to_s&.delete_prefix("#{::Rails.root}/") : path
    end
  end
end

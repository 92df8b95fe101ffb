# frozen_string_literal: true

require_relative "sql"

module StackprofRs
  module Requests
    # A unit's ActiveSupport events. Most units are fast, so nothing is done to an event until its unit proves slow.
    class Spans
      LIMIT = 10_000
      FIELDS = 6

      # What Rails may give a time in: 7.0 publishes milliseconds, and later releases seconds.
      NANOSECONDS_PER_UNIT = [1e9, 1e6].freeze
      # More than a Float loses of a time.
      ROUNDING_NS = 1000

      def self.action(controller, action) = "#{Text.of(controller)}##{Text.of(action)}"

      def initialize
        @fields = []
        @dropped = 0
        @began_ns = Native.monotonic_ns
        # The payloads of the events that are going on, each followed by its start.
        @open = []
      end

      def open(payload) = @open.push(payload, Native.monotonic_ns)

      # Gives the event's start. Those that began inside it and were interrupted are forgotten.
      def close(payload)
        until @open.empty?
          start_ns = @open.pop
          return start_ns if @open.pop.equal?(payload)
        end
      end

      # Nanoseconds from published times, in whichever unit puts them inside this unit. A mocked clock's fit none.
      def times_of(start, finish)
        return unless start.is_a?(Float) && finish.is_a?(Float)

        so_far = (@began_ns - ROUNDING_NS)..(Native.monotonic_ns + ROUNDING_NS)
        scale = NANOSECONDS_PER_UNIT.find { start < finish && so_far.cover?((start * _1)..(finish * _1)) }
        @dropped += 1 unless scale
        scale && [(start * scale).round, (finish * scale).round]
      end

      # A statement can be megabytes long, so no more of it is kept than will be shown.
      def add_query(start_ns, finish_ns, payload)
        sql = payload[:sql]
        sql = sql[0, Sql::LONGEST + 1] if sql.is_a?(String) && sql.bytesize > Sql::LONGEST
        name = payload[:cached] ? "CACHE" : payload[:name] || "SQL"
        add(payload[:async] ? :async_sql : :sql, start_ns, finish_ns, name, sql, payload[:connection].class)
      end

      # `detail` is SQL with its values still in, a cache's hit or an action. `adapter` is the SQL's connection's class.
      def add(kind, start_ns, finish_ns, name, detail, adapter) # rubocop:disable Metrics/ParameterLists
        return @dropped += 1 if @fields.size >= LIMIT * FIELDS

        @fields.push(kind, start_ns, finish_ns, name, detail, adapter)
      end

      def dropped = @dropped.nonzero?

      def to_a
        @scrubbed = Hash.new { |known, (sql, adapter)| known[[sql, adapter]] = Sql.without_values(sql, adapter&.name) }
        @fields.each_slice(FIELDS).map do |(kind, start_ns, finish_ns, *details)|
          [kind == :async_sql ? "sql" : kind.name, start_ns, finish_ns, Text.pairs(attributes(kind, *details)).compact]
        end
      end

      private

      def attributes(kind, name, detail, adapter)
        case kind
        when :view then { name: relative(name) }
        when :cache then { name: name[/\w+/], hit: detail }
        when :controller then { name: Spans.action(name, detail) }
        else { name:, sql: @scrubbed[[detail, adapter]], async: (true if kind == :async_sql) }
        end
      end

      def relative(path) = defined?(::Rails.root) ? path&.to_s&.delete_prefix("#{::Rails.root}/") : path
    end
  end
end

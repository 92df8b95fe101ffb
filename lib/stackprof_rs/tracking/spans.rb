# frozen_string_literal: true

require_relative "sql"

module StackprofRs
  module Tracking
    # A unit's ActiveSupport events. Most units are fast, so nothing is done to an event until its unit proves slow.
    class Spans
      LIMIT = 10_000
      FIELDS = 6

      def initialize
        @fields = []
        @dropped = 0
      end

      # `detail` is SQL with its values still in, or a cache's hit. `adapter` is the class of the SQL's connection.
      def add(kind, start, finish, name, detail, adapter) # rubocop:disable Metrics/ParameterLists
        return @dropped += 1 if @fields.size >= LIMIT * FIELDS

        @fields.push(kind, start, finish, name, detail, adapter)
      end

      def dropped = @dropped.nonzero?

      def to_a
        cleaned = Hash.new { |known, (sql, adapter)| known[[sql, adapter]] = Sql.without_values(sql, adapter&.name) }
        @fields.each_slice(FIELDS).map do |(kind, *times, name, detail, adapter)|
          more = kind == "sql" ? { sql: cleaned[[detail, adapter]] } : { hit: detail }
          attributes = Text.pairs({ name: kind == "view" ? relative(name) : name, **more }).compact
          [kind, *times.map { |seconds| (seconds * 1e9).round }, attributes]
        end
      end

      private

      def relative(path) = defined?(::Rails.root) ? path&.to_s&.delete_prefix("#{::Rails.root}/") : path
    end
  end
end

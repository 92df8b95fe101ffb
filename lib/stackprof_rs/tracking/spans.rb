# frozen_string_literal: true

require_relative "sql"

module StackprofRs
  module Tracking
    # A unit's ActiveSupport events. Most units are fast, so nothing is done to an event until its unit proves slow.
    class Spans
      LIMIT = 10_000
      FIELDS = 6

      def initialize
        @starts = []
        @fields = []
        @dropped = 0
      end

      def open = @starts << now_ns

      # `detail` is SQL with its values still in, or a cache's hit. `adapter` is the class of the SQL's connection.
      def close(kind, name, detail = nil, adapter = nil)
        start_ns = @starts.pop or return
        return @dropped += 1 if @fields.size >= LIMIT * FIELDS

        @fields.push(kind, start_ns, now_ns, name, detail, adapter)
      end

      def dropped = @dropped.nonzero?

      def to_a
        cleaned = Hash.new { |known, (sql, adapter)| known[[sql, adapter]] = Sql.without_values(sql, adapter&.name) }
        @fields.each_slice(FIELDS).map do |(kind, start_ns, end_ns, name, detail, adapter)|
          more = kind == "sql" ? { sql: cleaned[[detail, adapter]] } : { hit: detail }
          [kind, start_ns, end_ns, Text.pairs({ name: kind == "view" ? relative(name) : name, **more }).compact]
        end
      end

      private

      def now_ns = Process.clock_gettime(Process::CLOCK_MONOTONIC, :nanosecond)

      def relative(path) = defined?(::Rails.root) ? path&.to_s&.delete_prefix("#{::Rails.root}/") : path
    end
  end
end

# frozen_string_literal: true

require_relative "../profile/folder"

module StackprofRs
  module Requests
    # The samples of all requests, fast ones too, in a file for each few seconds of each worker. A file's metadata has
    # the exact sums for each endpoint.
    class EndpointWindows < Folder
      MOST_FILES = 2000
      MOST_BYTES = 16 << 20
      LONGEST_KEPT = 24 * 60 * 60
      WRITES_PER_PRUNE = 10

      # A time that some request could not measure is nil.
      Totals = Struct.new(:requests, :slow, :captured, :wall_ns, :cpu_ns, :gc_ns, :gvl_wait_ns) do
        def self.zero = new(*members.map { 0 })

        def add(values) = members.zip(values) { |name, more| self[name] = self[name] && more && (self[name] + more) }
      end

      def initialize(path)
        super
        @writes = 0
      end

      def write(bytes)
        put(Folder.new_id, bytes)
        prune(MOST_FILES, MOST_BYTES, Folder.stamp(Clock.time - LONGEST_KEPT)) if (@writes % WRITES_PER_PRUNE).zero?
        @writes += 1
      end

      # Totals by endpoint, and when the oldest window that has any began.
      def totals
        windows = summaries.values.reject { |_, totals| totals.empty? }
        sums = Hash.new { |all, name| all[name] = Totals.zero }
        windows.each { |_, totals| totals.each { |name, values| sums[name].add(values) } }
        [sums, windows.map(&:first).min]
      end

      # By endpoint: the objects allocated, and the requests in the windows that counted those.
      def allocations
        sums = {}
        summaries.values.select(&:last).each do |_, totals, objects|
          (objects.keys | totals.keys).each do |name|
            sums[name] = [objects[name].to_i, totals.dig(name, 0).to_i].zip(sums[name] || [0, 0]).map(&:sum)
          end
        end
        sums
      end

      # Nil for an endpoint that no window knows.
      def profile(endpoint)
        return unless totals.first.key?(endpoint)

        # A long request has samples in windows before the one that counts it.
        first, *others = ids.filter_map { |id| read(id)&.filter(labels: { endpoint: }) }
        first&.merge(others)
      end

      private

      def summaries
        super do |profile|
          totals = profile.metadata.fetch(:endpoints, []).to_h { |name, *sums| [name, sums] }
          [profile.started_at, totals, allocated_in(profile)]
        end
      end

      def allocated_in(profile)
        return unless profile.total(:alloc_objects)

        profile.labels.fetch(:endpoint, []).to_h do |endpoint|
          [endpoint, profile.filter(labels: { endpoint: }).total(:alloc_objects)]
        end
      end
    end
  end
end

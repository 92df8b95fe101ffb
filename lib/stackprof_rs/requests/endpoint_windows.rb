# frozen_string_literal: true

require_relative "../profile/folder"

module StackprofRs
  module Requests
    # The samples of all requests, fast ones too, in a file for each few seconds of each worker. A file's metadata has
    # the exact sums for each endpoint, and the worker's memory.
    class EndpointWindows < Folder
      MOST_FILES = 2000
      MOST_BYTES = 16 << 20
      LONGEST_KEPT = 24 * 60 * 60
      WRITES_PER_PRUNE = 10

      # A Hash for each endpoint, and the time that the windows with requests cover. `charted` is the Range of times
      # over which each endpoint's `mean_over_time` is spread.
      Overview = Struct.new(:endpoints, :since, :until, :charted)

      def initialize(path)
        super
        @writes = 0
      end

      def write(bytes)
        put(Folder.new_id, bytes)
        prune(MOST_FILES, MOST_BYTES, Folder.stamp(Clock.time - LONGEST_KEPT)) if (@writes % WRITES_PER_PRUNE).zero?
        @writes += 1
      end

      def overview
        times = times_by_file
        sums = Native.endpoint_overview(times.keys, times.values.map(&:to_i))
        Overview.new(sums[:endpoints], *sums.values_at(:since_ns, :until_ns).map { Clock.time_at(_1) },
                     Range.new(*times.values.minmax))
      end

      # Newest first, each with the time `at` which it was written.
      def memory_readings
        times = times_by_file
        readings = Native.memory_readings(times.keys)
        readings.zip(times.values).filter_map { |facts, at| { **facts, at: } if facts in Hash }
      end

      # Nil for an endpoint that no window knows.
      def profile(endpoint) = Native.endpoint_profile(ids.map { file(_1) }, endpoint)&.then { Profile.new(_1) }

      private

      def times_by_file = ids.to_h { |id| [file(id), Folder.time_of(id)] }.compact
    end
  end
end

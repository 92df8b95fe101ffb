# frozen_string_literal: true

module StackprofRs
  # The real time, also while a test library has frozen or moved `Time.now` and `Process.clock_gettime`.
  module Clock
    class << self
      # Seconds from an arbitrary start, for lengths of time and deadlines.
      def now = Native.monotonic_ns / 1e9

      # The calendar's time, in UTC.
      def time = time_at(Native.unix_ns)

      def time_at(unix_ns) = unix_ns && Time.at(0, unix_ns, :nanosecond, in: "UTC")

      # Seconds of CPU time.
      def thread_cpu = Native.thread_cpu_ns / 1e9

      def process_cpu = Native.process_cpu_ns / 1e9
    end
  end
  private_constant :Clock
end

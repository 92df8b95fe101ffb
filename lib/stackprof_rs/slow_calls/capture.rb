# frozen_string_literal: true

module StackprofRs
  # One slow call, request or job.
  class Capture
    # The calls of one statement from one line of the app.
    Query = Struct.new(:sql, :calls, :seconds, :file, :line)

    # The call's own samples. Its default metric is :wall.
    attr_reader :profile

    # The labels in force at the call, and those given to `measure`.
    attr_reader :labels

    # A Counter, if the watch or the middleware counts.
    attr_reader :counters

    # Where the middleware wrote it. Nil for a watch, and if writing failed.
    attr_reader :path

    def initialize(profile, labels: {}, counters: nil, path: nil)
      @profile = profile
      @labels = labels.transform_keys(&:to_sym).freeze
      @counters = counters
      @path = path
    end

    def name = @name ||= profile.metadata[:name]

    # In seconds.
    def elapsed = profile.duration

    def started_at = profile.started_at

    # Seconds by state, which add up to `elapsed`. Nil if the thread could not be sampled.
    def breakdown = Native.wall_by_state(native)&.transform_values { |wall_ns| wall_ns / 1e9 }

    # Seconds of `elapsed` that it was runnable without a CPU.
    def preempted = Native.preempted_ns(native)&.fdiv(1_000_000_000)

    # Seconds before the server took the request, which are no part of `elapsed`. Nil unless a proxy said when it came.
    def queued = Native.queued_ns(native)&.fdiv(1_000_000_000)

    # What made it slow, most seconds first.
    def findings = profile.findings

    # Most seconds first. Those that Rails answered from its query cache are left out.
    def queries = Native.queries(native).map { |row| Query.new(*row).freeze }

    # The first finding's summary. Without findings, the state and the method that had the most time.
    def cause = Native.cause(native, profile.send(:working_folder))

    # The name, the time, the findings, the split by state and the hottest lines.
    def to_s
      details = labels.reject { |_, value| value == name }.map { |label, value| "#{label}=#{value}" }
      title = [name, *details].map { |text| text.to_s.dup.force_encoding(Encoding::UTF_8) }.join(" ")
      Native.call_report(native, title, profile.send(:working_folder))
    end

    def inspect = "#<#{self.class} #{Text.printable(name)} #{elapsed} s>"

    private

    def native = profile.send(:native)
  end
end

# frozen_string_literal: true

require_relative "records"
require_relative "finding"
require_relative "input"
require_relative "choice"
require_relative "comparing"
require_relative "trace_dat"
require_relative "writers"

module StackprofRs
  # A finished profile. It never changes, so any thread may read it.
  class Profile
    ALL_ROWS = (1 << 31) - 1
    private_constant :ALL_ROWS

    # Reads any pprof file, folded stacks, StackProf dump, or JSON for speedscope or Firefox, gzipped or not.
    def self.read(source) = new(Input.parse(source))

    # What files are named relative to. Nil if it has been removed.
    def self.working_folder
      Dir.pwd
    rescue SystemCallError
      nil
    end
    private_class_method :working_folder

    # The value of the block that was profiled.
    attr_reader :value

    def initialize(native, value = nil)
      @native = native
      @value = value
    end

    # The names of the metrics that it holds.
    def metrics = @metrics ||= @native.metrics.freeze

    # The one that is used where none is named.
    def default_metric = metrics[@native.default_metric]

    # The metric's sum, or nil if it was not recorded.
    def total(metric)
      index = index_of(metric)
      index && @native.total(index)
    end

    # Functions by self value, greatest first. `by:` gives :gem, :file, :line, :require or "label:NAME" in their place.
    def top(metric: nil, limit: 20, by: nil)
      (by ? grouped(by, idle: true) : self).native.top(recorded(metric), rows(limit)).map { |row| Row.new(*row) }
    end

    # What made it slow, most seconds first.
    def findings
      Native.findings(@native, working_folder).map do |*before, culprit, summary, remedy|
        Finding.new(*before, culprit && Finding::Culprit.new(*culprit).freeze, summary, remedy).freeze
      end
    end

    def each_sample
      return enum_for(:each_sample) unless block_given?

      frames = all_frames
      (0..).each do |index|
        sample = @native.sample(index) or break
        ids, values, labels, time_ns = sample
        yield Sample.new(ids.map { |id| frames[id] }, metrics.zip(values).to_h, labels, Clock.time_at(time_ns))
      end
      self
    end

    # GC pauses and the blocks given to `StackprofRs.span`, by start.
    def spans
      spans = @native.spans.sort_by { |_, start_ns| start_ns.to_i }
      spans.map do |kind, start_ns, duration_ns, *rest|
        Span.new(kind, Clock.time_at(start_ns), duration_ns / 1e9, *rest)
      end
    end

    def stats = { samples: total(:samples), **@native.stats }

    def metadata = @native.metadata

    def pid = @native.pid

    def started_at = Clock.time_at(@native.start_ns)

    # In seconds.
    def duration = @native.duration_ns&.fdiv(1_000_000_000)

    # Each label's name, with the values that it has on some sample.
    def labels = @native.labels

    # The samples that have all of these labels and are on such a thread, which is given by name or id. Each choice is a
    # value, a Regexp, or an Array of alternatives. A label's nil stands for samples without it.
    def filter(labels: {}, thread: nil)
      Profile.new(@native.filter(Choice.labels(labels, @native), thread.nil? ? nil : Choice.threads(thread, @native)))
    end

    # The sum of this and the others, in the metrics that all of them have. Pass them all at once: that is linear.
    def merge(*others) = Profile.new(@native.merge(others.flatten.map { |other| native_of(other, "merge") }))

    # This less the baseline: a Profile whose values are changes.
    def diff(baseline) = Profile.new(@native.diff(native_of(baseline, "diff")))

    def inspect = "#<#{self.class} #{metrics.map { |metric| "#{Text.printable(metric)}=#{total(metric)}" }.join(" ")}>"

    protected

    attr_reader :native

    private

    def all_frames
      functions, frames = @native.frames
      frames.map { |function, line| Frame.new(*functions[function].each(&:freeze), line).freeze }
    end

    # With groups such as gems in the place of functions, unless `by` is nil.
    def regrouped(by, idle: false, base: working_folder) = Profile.new(@native.regroup(by, idle, base))

    # The same for a user's choice, which it checks.
    def grouped(by, idle: false)
      by &&= Choice.grouping(by)
      if by == "line" && @native.difference? && !total(:inuse_space)
        raise ArgumentError, "a difference has no lines to group by; use `stackprof-rs diff --by line` on its two sides"
      end

      check_label(by.delete_prefix("label:")) if by&.start_with?("label:")
      regrouped(by, idle:)
    end

    def check_label(name)
      known = labels.keys | [:thread_name]
      return if known.include?(name.to_sym)

      raise ArgumentError, Text.printable("no sample has the label #{name}; there are #{known.join(", ")}")
    end

    def without_heap = Profile.new(@native.without_heap)

    def native_of(other, method)
      other.is_a?(Profile) ? other.native : raise(ArgumentError, "#{method} needs a Profile, not #{other.class}")
    end

    def index_of(metric)
      raise ArgumentError, "metric must be a Symbol, not #{metric.inspect}" unless metric.respond_to?(:to_sym)

      metrics.index(metric.to_sym)
    end

    def recorded(metric)
      return @native.default_metric if metric.nil?

      index_of(metric) or raise ArgumentError, "metric must be one of #{metrics.join(", ")}, not #{metric.inspect}"
    end

    def rows(limit)
      return ALL_ROWS if limit.nil?
      return [limit, ALL_ROWS].min if limit.is_a?(Integer) && !limit.negative?

      raise ArgumentError, "limit must be an Integer of 0 or more, or nil, not #{limit.inspect}"
    end
  end
end

# frozen_string_literal: true

require_relative "trace/chrome_events"
require_relative "trace/events"
require_relative "trace/summary"

module StackprofRs
  # A block's system calls and signals, in the order in which they began. It never changes, so any thread may read it.
  class Trace
    include Enumerable

    # The value of the block that was traced.
    attr_reader :value

    def initialize(native, value = nil)
      @native = native
      @value = value
      @backtraces = Hash.new { |known, stack| known[stack] = native.backtrace(stack).map!(&:-@).freeze }
    end

    def size = @native.size
    alias length size

    def empty? = size.zero?

    # How many events came after the trace was full.
    def dropped = @native.dropped

    def each
      return enum_for(:each) { size } unless block_given?

      size.times { |index| yield event(index) }
      self
    end

    # Takes what `Array#[]` does.
    def [](index, *length)
      return to_a[index, *length] unless index.is_a?(Integer) && length.empty?

      event(index % size) if index >= -size && index < size
    end

    def last(count = nil) = count ? to_a.last(count) : self[-1]

    def syscalls = grep(Syscall)

    def signals = grep(TraceSignal)

    # Calls, errors and time, by :name, by the innermost Ruby :line, or by the app's innermost, :app_line.
    def summary(by: :name) = Summary.new(@native, by)

    # Each call is a sample whose wall time is its duration, and a span.
    def to_profile = Profile.new(@native.to_profile, value)

    # A line for each event, as `strace -f -T -ttt` prints it.
    def to_s
      text = each_with_object(+"") { |event, all| all << "#{event.tid} #{format("%.6f", event.timestamp)} #{event}\n" }
      dropped.zero? ? text.chomp! || text : text << "#{dropped} more events were dropped; raise max_events"
    end

    def inspect = "#<#{self.class} #{size} events#{", #{dropped} dropped" if dropped.positive?}>"

    private

    def event(index)
      @native.signal?(index) ? TraceSignal.new(@native, index) : Syscall.new(@native, index, @backtraces)
    end
  end
end

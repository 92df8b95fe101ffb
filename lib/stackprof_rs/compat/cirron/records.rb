# frozen_string_literal: true

# Cirron defines these three at the top level.

# A field that this machine cannot count is nil.
Counter = Struct.new(:time_enabled_ns, :instruction_count, :branch_misses, :page_faults) do
  def inspect = "Counter(#{each_pair.map { |field, count| "#{field}: #{count.inspect}" }.join(", ")})"
  alias_method :to_s, :inspect
end

# A call that returned. Its `pid` is the thread's id.
class Syscall
  attr_reader :name, :args, :retval, :duration, :timestamp, :pid

  def initialize(**fields)
    @name, @args, @retval, @duration, @timestamp, @pid =
      fields.fetch_values(:name, :args, :retval, :duration, :timestamp, :pid)
  end

  def to_s = "#{name}(#{args}) = #{retval} <#{duration}s>"
end

# A signal that a thread was sent.
class TraceSignal
  attr_reader :name, :details, :timestamp, :pid

  def initialize(**fields)
    @name, @details, @timestamp, @pid = fields.fetch_values(:name, :details, :timestamp, :pid)
  end

  def to_s = "#{name} {#{details}}"
end

# frozen_string_literal: true

# Runs an operation again and again, each time with another thread interrupting it one line of the gem's later.
class Interrupting
  LIBRARY = File.expand_path("../../lib/", __dir__)
  Ordinary = Class.new(StandardError)
  Severe = Class.new(Exception) # rubocop:disable Lint/InheritException
  KINDS = { ordinary: ->(thread) { thread.raise(Ordinary) }, severe: ->(thread) { thread.raise(Severe) },
            kill: :kill.to_proc }.freeze

  # `left_behind` runs on the interrupted thread afterwards, and gives nil or what is wrong. `setup` runs before.
  def initialize(left_behind:, setup: -> {}, &operation)
    @operation = operation
    @setup = setup
    @left_behind = left_behind
  end

  # How many lines were tried, and what went wrong at which.
  def try(kind)
    faults = []
    (1..).each do |line|
      place, fault = once(kind, line)
      return [line - 1, faults.uniq] unless place

      faults << "#{kind} at #{place}: #{fault}" if fault
    end
  end

  private

  def once(kind, line)
    @place = @fault = nil
    @arrivals = 0
    thread = Thread.new { interrupted(kind, line) }
    return [@place, "it hung"] unless thread.join(60)

    [@place, @fault || ("it arrived #{@arrivals} times" unless @arrivals == 1)]
  end

  def interrupted(kind, line)
    @setup.call
    finished = false
    begin
      tracer(kind, line).enable(target_thread: Thread.current) { @operation.call }
      finished = true
    rescue Ordinary, Severe
      @arrivals += 1
    end
  ensure
    @arrivals += 1 if kind == :kill && !finished
    @fault = Thread.pending_interrupt? ? "it is still pending" : @left_behind.call
  end

  def tracer(kind, line)
    target = Thread.current
    TracePoint.new(:line) do |event|
      next unless event.path.start_with?(LIBRARY) && (line -= 1).zero?

      @place = "#{event.path.delete_prefix(LIBRARY)}:#{event.lineno}"
      Thread.new { KINDS.fetch(kind).call(target) }.join
    end
  end
end

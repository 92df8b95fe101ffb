# frozen_string_literal: true

require_relative "syscall_names"
require_relative "trace"

module StackprofRs
  # Runs a block under the tracer, to record its system calls or to tamper with them. Works in a trap handler.
  class Tracer
    TIMEOUT = 10
    MAX_EVENTS = 2_000_000
    STRING_LIMIT = 32
    TIME_LIMIT = Config::Type.new("seconds, more than 0") { Duration.ns(_1)&.positive? }

    # What `around` takes to record events.
    def self.limits(only_commands, only: nil, max_events: MAX_EVENTS, string_limit: STRING_LIMIT)
      Config.integer(1..Options::LARGEST).check(:max_events, max_events)
      Config.integer(0..(1 << 20)).check(:string_limit, string_limit)
      [only.nil? ? nil : SyscallNames.numbers(only, "only"), max_events, string_limit, only_commands]
    end

    def initialize(timeout, threads)
      @timeout_ns = Duration.ns(TIME_LIMIT.check(:timeout, timeout))
      Options::THREADS.check(:threads, threads)
      Extension.ensure_measurable
      Extension.ensure_linux("tracing system calls")
      @reach = [threads == :all, true, true]
    end

    # Returns the native trace and the block's value.
    def around(limits: nil, rules: [], &block)
      tracing = Native::Tracing.new
      trace = nil
      value = Interrupts.between(-> { tracing.start(@reach, limits, rules, @timeout_ns) },
                                 ->(returned) { trace = stop(tracing, quietly: returned.nil?) }, &block)
      [trace, value]
    end

    private

    # The block's own exception matters more than ours.
    def stop(tracing, quietly:)
      tracing.stop
    rescue Error => e
      quietly ? Log.error(e.message) : raise
    end
  end
  private_constant :Tracer
end

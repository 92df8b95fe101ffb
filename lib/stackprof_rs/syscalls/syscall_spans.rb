# frozen_string_literal: true

module StackprofRs
  # The tracing behind a recording's `syscalls: true`.
  class SyscallSpans
    # What a span with its own arguments takes, with the event that it is made from.
    BYTES_PER_SPAN = 1024
    # A profile is passed around, so it holds paths but not the data that is read and written.
    STRING_LIMIT = 0

    def initialize(threads, max_memory)
      @reach = [threads == :all, threads == :all, false]
      @limits = [nil, (max_memory / BYTES_PER_SPAN).clamp(1, Options::LARGEST), STRING_LIMIT, false]
      @tracing = Native::Tracing.new
    end

    def start
      @tracing.start(@reach, @limits, [], Tracer::TIMEOUT * 1_000_000_000)
      @pid = Native.pid
    end

    # A native trace, or a note on why there is none. Later calls give the same.
    def stop = @stop ||= noting { @tracing.stop }

    def snapshot = noting { @tracing.snapshot }

    private

    def noting
      @pid == Native.pid ? yield : "System calls are not traced after a fork."
    rescue Error => e
      "System calls are missing: #{e.message}."
    end
  end
  private_constant :SyscallSpans
end

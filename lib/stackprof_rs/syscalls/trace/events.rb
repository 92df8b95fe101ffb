# frozen_string_literal: true

module StackprofRs
  # One of a trace's events. It holds only its place in the trace, so that a million of them stay small.
  class TraceEvent
    def initialize(native, index)
      @native = native
      @index = index
    end

    def name = @native.name(@index)

    # Unix time.
    def timestamp = @native.start_ns(@index) / 1e9

    def pid = @native.pid(@index)

    def tid = @native.tid(@index)

    def to_h = fields.to_h { |field| [field, public_send(field)] }

    def deconstruct_keys(_keys) = to_h

    def ==(other) = other.is_a?(TraceEvent) && place == other.place
    alias eql? ==

    def hash = place.hash

    def inspect = "#<#{self.class} #{self}>"

    protected

    def place = [@native, @index]
  end

  # A system call in a Trace.
  class Syscall < TraceEvent
    def initialize(native, index, backtraces)
      super(native, index)
      @backtraces = backtraces
    end

    # In strace's notation.
    def args = @native.text(@index)

    # -1 on failure, and nil if it never returned.
    def retval = @native.retval(@index)

    # Such as "ENOENT".
    def errno = @native.errno(@index)

    # The result in strace's notation.
    def result = @native.result(@index)

    # In seconds, and nil if it never returned.
    def duration = @native.duration_ns(@index)&.fdiv(1_000_000_000)

    # In a child process, that of the call that started the process.
    def backtrace = @backtraces[@native.stack(@index)]

    # The innermost Ruby line, as "file:line".
    def line = @native.location(@native.stack(@index))

    # The innermost line in the app's own code, as "file:line".
    def app_line = @native.app_location(@native.stack(@index))

    def to_s = "#{name}(#{args}) = #{result}#{format(" <%.6f>", duration) if duration}"

    private

    def fields = %i[name args retval errno timestamp duration pid tid backtrace]
  end

  # A signal in a Trace.
  class TraceSignal < TraceEvent
    def details = @native.text(@index)

    def to_s = "--- #{name} {#{details}} ---"

    private

    def fields = %i[name details timestamp pid tid]
  end

  private_constant :TraceEvent
end

# frozen_string_literal: true

module StackprofRs
  # Chrome trace JSON from whatever answers as a Syscall or a TraceSignal does. Numbers may be Strings, as Cirron's are.
  module ChromeEvents
    COMMON = %i[name timestamp pid].freeze
    OF_CALL = %i[args retval duration].freeze

    class << self
      def of(events)
        raise ArgumentError, "to_tef needs a list of events, not #{events.class}" unless events.is_a?(Enumerable)

        Extension.ensure_linux("a trace of system calls")
        writer = Native::EventWriter.new
        events.each { |event| add(writer, event) }
        writer.finish
      end

      private

      def add(writer, event)
        name, duration_ns, args = describe(event)
        track = [event.pid.to_i, (optional(event, :tid) || event.pid).to_i]
        writer.add(name, track, nanoseconds(event.timestamp), duration_ns, args)
      end

      def describe(event)
        is_signal = event.respond_to?(:details)
        unless answers?(event, COMMON) && (is_signal || answers?(event, OF_CALL))
          raise ArgumentError, "to_tef needs system calls and signals, not #{event.class}"
        end
        return ["Signal: #{event.name}", nil, { "details" => event.details }] if is_signal

        extra = { "errno" => optional(event, :errno), "line" => optional(event, :line) }.compact
        [event.name.to_s, nanoseconds(event.duration), { "args" => event.args, "retval" => event.retval, **extra }]
      end

      def answers?(event, names) = names.all? { |name| event.respond_to?(name) }

      def optional(event, name) = (event.public_send(name) if event.respond_to?(name))

      def nanoseconds(seconds) = (seconds.to_r * 1_000_000_000).round
    end
  end
  private_constant :ChromeEvents
end

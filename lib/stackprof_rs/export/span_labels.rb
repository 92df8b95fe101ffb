# frozen_string_literal: true

module StackprofRs
  module Export
    # Labels samples with the OpenTelemetry span that they fall in: a fiber's outermost one that is being recorded.
    module SpanLabels
      LABEL = "span_id"
      # Grafana offers a span's profile if the span has this.
      ATTRIBUTE = "pyroscope.profile.id"
      TOKEN = :stackprof_rs_span_token

      # Every way to make a span the current one goes through these.
      module Contexts
        def attach(context)
          token = nil
          Interrupts.undoing(-> { detach(token) if token }) do
            Interrupts.deferred { SpanLabels.enter(context, token = super(context)) }
            token
          end
        end

        def detach(token) = Interrupts.ensuring(-> { SpanLabels.leave(token) }) { super(token) }
      end

      class << self
        def install
          return unless defined?(::OpenTelemetry::Context) && defined?(::OpenTelemetry::Trace.current_span)

          ::OpenTelemetry::Context.singleton_class.prepend(Contexts)
        end

        def enter(context, token)
          return if Thread.current[TOKEN] || Lifecycle.running.empty?

          span = ::OpenTelemetry::Trace.current_span(context)
          return unless span.recording?

          id = span.context.hex_span_id
          Thread.current[TOKEN] = token
          Labels.current = Labels.merge(Labels.current, { LABEL => id }, {})
          span.set_attribute(ATTRIBUTE, id)
        rescue StandardError => e
          Log.seldom("cannot label a span's samples", e)
        end

        def leave(token)
          return unless token && token == Thread.current[TOKEN]

          Thread.current[TOKEN] = nil
          Labels.current = Labels.current&.except(LABEL).freeze
        end
      end
    end
  end
end

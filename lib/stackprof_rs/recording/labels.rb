# frozen_string_literal: true

module StackprofRs
  # The running fiber's labels: a frozen Hash of Strings in a fiber-local variable, where the sampler finds it.
  module Labels
    RESERVED = %w[thread_id thread_name state allocation_class].each(&:freeze).freeze

    class << self
      def current = Thread.current[Native::LABELS_KEY]

      def current=(labels)
        Thread.current[Native::LABELS_KEY] = labels
        Native.labels_changed
      end

      # With the endpoint of the request that the fiber works for, which the extension keeps.
      def in_force = { **{ "endpoint" => Native.endpoint&.freeze }.compact, **current.to_h }

      # The second `ensure` is for an interrupt that lands in the first. `Interrupts.ensuring` would cost more.
      def during(labels)
        outer = current
        begin
          changed = true
          self.current = labels
          yield
        ensure
          self.current = outer
          changed = false
        end
      ensure
        self.current = outer if changed
      end

      def merge(outer, labels, more)
        raise ArgumentError, "labels must be a Hash, not #{labels.inspect}" unless labels.is_a?(Hash)

        inner = Text.pairs(labels.empty? ? more : labels.merge(more))
        inner.each_key { |name| check(name) }
        inner.value?(nil) ? with(outer, inner).compact.freeze : with(outer, inner)
      end

      # For labels that need no checking.
      def with(outer, inner) = (outer ? outer.merge(inner) : inner).freeze

      private

      def check(name)
        raise ArgumentError, "a label needs a name" if name.empty?
        return unless RESERVED.include?(name)

        raise ArgumentError, "the profiler sets the label #{name}; use any name but #{RESERVED.join(", ")}"
      end
    end
  end
  private_constant :Labels
end

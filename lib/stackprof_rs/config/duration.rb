# frozen_string_literal: true

module StackprofRs
  # Lengths of time as users give them.
  module Duration
    # Still a Fixnum.
    FOR_EVER_NS = (1 << 62) - 1
    UNITS = { "" => 1, "s" => 1, "ms" => 1e-3, "us" => 1e-6, "m" => 60, "h" => 3600 }.freeze

    class << self
      # From any Numeric or ActiveSupport duration. Nil for anything else, or less than zero.
      def ns(seconds)
        number = seconds.to_f if seconds.is_a?(Numeric) && seconds.real?
        (number * 1e9).clamp(0, FOR_EVER_NS).round if number&.>=(0)
      end

      def ns!(seconds, name) = ns(Config::SECONDS.check(name, seconds))

      # Seconds from text such as `10ms`, or nil.
      def parse(text)
        match = /\A(\d+(?:\.\d+)?|\.\d+) ?([a-z]*)\z/.match(text.b)
        unit = match && UNITS[match[2]]
        unit && (match[1].to_f * unit)
      end
    end
  end
  private_constant :Duration
end

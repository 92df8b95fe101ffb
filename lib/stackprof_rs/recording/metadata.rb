# frozen_string_literal: true

module StackprofRs
  # Copies `metadata:` into what JSON can hold. Any other value is kept as its text.
  module Metadata
    MAX_DEPTH = 32

    class << self
      def plain(value, depth = 0)
        raise ArgumentError, "metadata must not nest more than #{MAX_DEPTH} deep, or hold itself" if depth > MAX_DEPTH

        case value
        when Hash then value.to_h { |key, member| [Text.of(key), plain(member, depth + 1)] }
        when Array then value.map { |element| plain(element, depth + 1) }
        else fits_json?(value) ? value : Text.of(value)
        end
      end

      private

      def fits_json?(value)
        case value
        when nil, true, false then true
        when Integer then value.bit_length < 64
        when Float then value.finite?
        else false
        end
      end
    end
  end
  private_constant :Metadata
end

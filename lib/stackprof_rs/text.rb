# frozen_string_literal: true

module StackprofRs
  # Users' objects as frozen Strings. This happens at the call, so that the sampler never runs their code.
  module Text
    class << self
      # An object that cannot describe itself must not break the program that labels with it.
      def of(object)
        String.new(object.to_s).freeze
      rescue StandardError
        "#<#{Kernel.instance_method(:class).bind_call(object)}>".freeze
      end

      # Keeps nil values.
      def pairs(hash) = hash.to_h { |name, value| [of(name), nil.equal?(value) ? nil : of(value)] }
    end
  end
  private_constant :Text
end

# frozen_string_literal: true

module StackprofRs
  # Users' objects as frozen UTF-8 Strings. This happens at the call, so that the sampler never runs their code, nor
  # needs a converter that Ruby has yet to load.
  module Text
    class << self
      # An object that cannot describe itself must not break the program that labels with it.
      def of(object)
        utf8(String.new(object.to_s)).freeze
      rescue StandardError
        "#<#{Kernel.instance_method(:class).bind_call(object)}>".freeze
      end

      # Keeps nil values.
      def pairs(hash) = hash.to_h { |name, value| [of(name), nil.equal?(value) ? nil : of(value)] }

      # Bytes from outside, such as a file's name, for showing.
      def scrubbed(bytes) = bytes.to_s.dup.force_encoding(Encoding::UTF_8).scrub

      private

      # What cannot be converted keeps its bytes.
      def utf8(text)
        return text.force_encoding(Encoding::UTF_8) if text.ascii_only? || text.encoding == Encoding::BINARY

        text.encode!(Encoding::UTF_8)
      rescue EncodingError, ThreadError
        text.force_encoding(Encoding::UTF_8)
      end
    end
  end
  private_constant :Text
end

# frozen_string_literal: true

module StackprofRs
  # Users' objects as frozen UTF-8 Strings. This happens at the call, so that the sampler never runs their code, nor
  # needs a converter that Ruby has yet to load.
  module Text
    class << self
      def of(object)
        plain = (object in Symbol | Integer) || ((object in String) && object.instance_of?(String))
        plain ? utf8(String.new(object.to_s)).freeze : self_description(object)
      end

      # Keeps nil values.
      def pairs(hash) = hash.to_h { |name, value| [of(name), nil.equal?(value) ? nil : of(value)] }

      # Bytes from outside, such as a file's name, for showing.
      def scrubbed(bytes) = bytes.to_s.dup.force_encoding(Encoding::UTF_8).scrub

      # For a log or a terminal: one line, on which an escape sequence shows and does not act.
      def printable(text) = scrubbed(text).gsub(/[[:cntrl:]]/) { |character| character.dump[1..-2] }

      private

      # An object that cannot describe itself must not break the program that labels with it.
      def self_description(object)
        Interrupts.errors_deferred do
          utf8(String.new(object.to_s)).freeze
        rescue StandardError
          "#<#{Kernel.instance_method(:class).bind_call(object)}>".freeze
        end
      end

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

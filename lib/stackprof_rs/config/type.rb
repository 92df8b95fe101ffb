# frozen_string_literal: true

module StackprofRs
  module Config
    # An option's type and default. A Schema gives it its name.
    Option = Struct.new(:type, :default)

    # The values that an option takes, and how they are written in a flag or an environment variable.
    class Type
      # `accepts` completes the sentence "frequency must be ...", and the block tests a value.
      # `parse` turns text into a value, or into nil if it cannot. Without it, the type is for keywords only.
      # Error messages never show a `secret` value.
      def initialize(accepts, parse: nil, secret: false, &test)
        @accepts = accepts
        @parse = parse
        @secret = secret
        @test = test
        freeze
      end

      def default(value) = Option.new(self, value.freeze).freeze

      def from_text? = !@parse.nil?

      # Text that cannot be parsed comes back as it is, so that `check` can refuse it under the option's name.
      def parse(text) = @parse.call(text).then { |value| value.nil? ? text : value }

      # Returns the value, or raises ArgumentError.
      def check(name, value) = @test.call(value) ? value : refuse(name, value)

      # Parses and checks at once. An error quotes the text as it was typed.
      def read(name, text) = parse(text).tap { |value| refuse(name, text) unless @test.call(value) }

      private

      def refuse(name, value)
        raise ArgumentError, "#{name} must be #{@accepts}#{", not #{value.inspect}" unless @secret}"
      end
    end
  end
end

# frozen_string_literal: true

module StackprofRs
  module Requests
    # A response body that answers to just what the app's does, and ends the request's unit when it is closed.
    class Body
      def initialize(body, unit)
        @body = body
        @unit = unit
      end

      def respond_to?(name, include_private = false) = name.to_sym == :close || @body.respond_to?(name, include_private) # rubocop:disable Style/OptionalBooleanParameter

      def each(&block) = block ? @unit.stream { @body.each(&block) } : @body.each

      def call(stream) = @unit.stream { @body.call(stream) }

      # Rack 3 lets this stand for `close`. An implicit conversion may ask although the body does not respond to it.
      def to_ary
        return unless @body.respond_to?(:to_ary)

        finishing { @body.to_ary }
      end

      def close = finishing { @body.close if @body.respond_to?(:close) }

      private

      def finishing(&block) = Interrupts.ensuring(-> { @unit.finish }) { @unit.run(&block) }

      def method_missing(name, ...) = @body.respond_to?(name) ? @body.public_send(name, ...) : super

      def respond_to_missing?(name, include_private) = @body.respond_to?(name, include_private)
    end
  end
end

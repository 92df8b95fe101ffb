# frozen_string_literal: true

module StackprofRs
  module Requests
    # A response body that answers to just what the app's does, and ends its request when it is closed. The extension
    # makes it, and sets `@body` and `@request`, which is the request's number.
    class Body
      def respond_to?(name, include_private = false) # rubocop:disable Style/OptionalBooleanParameter
        name == :close || name == "close" || @body.respond_to?(name, include_private)
      end

      def each(&block) = block ? Native.reading_body(@request) { @body.each(&block) } : @body.each

      def call(stream) = Native.reading_body(@request) { @body.call(stream) }

      # Rack 3 lets this stand for `close`. An implicit conversion may ask although the body does not respond to it.
      def to_ary = (Native.closing_body(@request) { @body.to_ary } if @body.respond_to?(:to_ary))

      def close = Native.closing_body(@request) { @body.close if @body.respond_to?(:close) }

      private

      def method_missing(name, ...) = @body.respond_to?(name) ? @body.public_send(name, ...) : super

      def respond_to_missing?(name, include_private) = @body.respond_to?(name, include_private)

      Native::Tracker.body_class = self if Extension.loaded?
    end
  end
end

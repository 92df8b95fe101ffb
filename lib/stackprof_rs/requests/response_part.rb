# frozen_string_literal: true

module StackprofRs
  module Requests
    # Something of the app's that the server calls after the app has returned. The extension makes it, and sets
    # `@wrapped`, `@request`, which is the request's number, and `@ends_request`, for the part that is called last.
    class ResponsePart
      private

      def finishing(&) = @ends_request ? Native.ending_request(@request, &) : Native.within_request(@request, &)
    end

    # A response body that answers to just what the app's does.
    class Body < ResponsePart
      def respond_to?(name, include_private = false) # rubocop:disable Style/OptionalBooleanParameter
        name == :close || name == "close" || @wrapped.respond_to?(name, include_private)
      end

      def each(&block) = block ? Native.within_request(@request) { @wrapped.each(&block) } : @wrapped.each

      def call(stream) = Native.within_request(@request) { @wrapped.call(stream) }

      # Rack 3 lets this stand for `close`. An implicit conversion may ask although the body does not respond to it.
      def to_ary = (finishing { @wrapped.to_ary } if @wrapped.respond_to?(:to_ary))

      def close = finishing { @wrapped.close if @wrapped.respond_to?(:close) }

      private

      def method_missing(name, ...) = @wrapped.respond_to?(name) ? @wrapped.public_send(name, ...) : super

      def respond_to_missing?(name, include_private) = @wrapped.respond_to?(name, include_private)
    end

    # A callback in `rack.response_finished`.
    class Callback < ResponsePart
      def call(...) = finishing { @wrapped.call(...) }

      Native::Tracker.wrap_in(Body, self) if Extension.loaded?
    end
  end
end

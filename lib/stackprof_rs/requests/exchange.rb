# frozen_string_literal: true

require_relative "server_timing"

module StackprofRs
  module Requests
    # A request that needs Ruby: a process's first, one that asks for its profile, or any under a callable, a Regexp,
    # `counters:` or `server_timing:`. Only the app's own errors come out of it.
    class Exchange
      URL_HEADER = ::Rack.release.to_i >= 3 ? "x-profile-url" : "X-Profile-Url"
      # For a request that asks for its own profile, which may be a short one.
      CLOSE_FREQUENCY = 1999

      def initialize(env, tracker, access)
        @env = env
        @tracker = tracker
        @settings = tracker.settings
        @access = access
        @unit = Unit.new
        @asked_under = @frequency = @response = nil
      end

      def respond(app)
        return app.call(@env) unless Log.rescuing("cannot sample a request") { prepare }

        @tracker.native.follow(@env, GC.total_time, @unit, nil, @frequency) do |number|
          # After an interrupt, nobody else could close the response.
          number ? Interrupts.undoing(-> { close_response }) { answer(app, number) } : app.call(@env)
        end
      end

      # The env holds cookies and the app's keys, and error messages inspect objects.
      def inspect = "#<#{self.class}>"

      private

      # The app may change the env, so what the visitor asked for is read first. Nil if it is not to be followed.
      def prepare
        return if @settings.ignore?("#{@env["SCRIPT_NAME"]}#{@env["PATH_INFO"]}") { ::Rack::Request.new(@env) }

        @asked_under = @env["SCRIPT_NAME"].to_s if Native.asks_for_profile?(@env)
        @frequency = CLOSE_FREQUENCY if @asked_under && @access.gives_credit?
        @tracker.start
      end

      def answer(app, number)
        @unit.start_counting if @settings.counters
        begin
          @response = app.call(@env)
        ensure
          Native.set_threshold(number, @settings.threshold_ns { ::Rack::Request.new(@env) })
        end
        headers = Log.rescuing("cannot record a request") { own_headers(number) }
        (headers&.any? && Log.rescuing("cannot add the profiler's headers") { with(headers, *@response) }) || @response
      end

      # Not decided until now, so that `authorize` can use the session.
      def own_headers(number)
        return unless Native.in_request?

        timed = @settings.server_timing && @access.grants_timing?(@env)
        { URL_HEADER => (profile_url(number) if @asked_under),
          **(timed ? ServerTiming.header(@response[1], Native.split(number)) : {}) }.compact
      end

      def profile_url(number)
        id = @access.grants_profile?(@env) && keep(number)
        "#{@asked_under}#{@settings.mount_at}/captures/#{id}" if id && @settings.mount_at
      end

      def keep(number)
        return Native.keep(number) if @tracker.archive.can_promise?

        Log.seldom("some requests that asked for a profile were not captured, because too many wait to be written")
        nil
      end

      # The app's headers may be frozen, or shared between responses.
      def with(more, status, headers, body) = [status, headers.merge(more), body]

      def close_response
        _, _, body = @response
        body.close if body.respond_to?(:close)
      end
    end
  end
end

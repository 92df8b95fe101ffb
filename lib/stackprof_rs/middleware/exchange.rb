# frozen_string_literal: true

require_relative "body"
require_relative "endpoint"

module StackprofRs
  class Middleware
    # One request and its response. Only the app's own errors come out of it.
    class Exchange
      ASKING_QUERY = /(?:\A|&)profile=1(?:&|\z)/
      URL_HEADER = ::Rack.release.to_i >= 3 ? "x-profile-url" : "X-Profile-Url"
      LONGEST_TEXT = 300

      # Nil for a request that is to pass through.
      def self.begin(env, tracker, access)
        path = "#{env["SCRIPT_NAME"]}#{env["PATH_INFO"]}"
        return if tracker.settings.ignore?(path) { ::Rack::Request.new(env) }

        unit = tracker.begin_unit(Endpoint.before_routing(env, path), closely: asks?(env) && access.gives_credit?)
        unit && new(env, path, unit, tracker, access)
      rescue StandardError => e
        Log.seldom("cannot sample a request", e)
      end

      def self.asks?(env)
        query = env["QUERY_STRING"]
        env["HTTP_X_PROFILE"] == "1" || (query&.include?("profile=1") && ASKING_QUERY.match?(query.b))
      end

      # The app may change the env, so what the visitor asked for is read first.
      def initialize(env, path, unit, tracker, access)
        @env = env
        @path = path
        @unit = unit
        @tracker = tracker
        @access = access
        @verb = env["REQUEST_METHOD"]
        @asked_under = env["SCRIPT_NAME"].to_s if Exchange.asks?(env)
        @status = @error = nil
        unit.describer = self
      end

      def respond(app)
        response = @unit.run { app.call(@env) }
        returned = true
        hand_over(response)
      rescue Exception => e # rubocop:disable Lint/RescueException
        @error = e.class
        raise
      ensure
        conclude_early unless returned
      end

      # What is stored about a slow request: never its query string, headers or body.
      def call
        request_id = short(@env["action_dispatch.request_id"] || @env["HTTP_X_REQUEST_ID"])
        { method: short(@verb), path: short(@path), status: @status, request_id:, error: @error&.name }
      end

      private

      def short(text) = text&.to_s&.byteslice(0, LONGEST_TEXT)

      def conclude
        name = Endpoint.after_routing(@env, @unit, @verb, @path, @status)
        @unit.name = name if name
        @unit.threshold_ns = @tracker.settings.threshold_ns { ::Rack::Request.new(@env) }
      end

      def conclude_early
        conclude
      rescue StandardError => e
        Log.seldom("cannot record a request", e)
      ensure
        @unit.finish
      end

      def hand_over(response)
        status, headers, body = response
        @status = Integer(status)
        conclude
        # Not decided until now, so that `authorize` can use the session.
        headers = with_profile_url(headers) if @asked_under && @access.grants_profile?(@env)
        return [status, headers, follow(body)] unless body.instance_of?(Array)

        @unit.finish
        [status, headers, body]
      rescue StandardError => e
        Log.seldom("cannot record a request", e)
        response.tap { @unit.abandon }
      end

      def follow(body)
        @tracker.archive.watch_stream(@unit)
        Body.new(body, @unit)
      end

      def with_profile_url(headers)
        @unit.capture_id = Tracking::Folder.new_id
        mount_at = @tracker.settings.mount_at or return headers
        headers.merge(URL_HEADER => "#{@asked_under}#{mount_at}/captures/#{@unit.capture_id}")
      end
    end
    private_constant :Exchange
  end
end

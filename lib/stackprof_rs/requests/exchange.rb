# frozen_string_literal: true

require_relative "body"
require_relative "endpoint"

module StackprofRs
  module Requests
    # One request and its response. Only the app's own errors come out of it.
    class Exchange
      ASKING_QUERY = /(?:\A|&)profile=1(?:&|\z)/
      URL_HEADER = ::Rack.release.to_i >= 3 ? "x-profile-url" : "X-Profile-Url"
      LONGEST_TEXT = 300

      def self.asks?(env)
        query = env["QUERY_STRING"]
        env["HTTP_X_PROFILE"] == "1" || (query&.include?("profile=1") && ASKING_QUERY.match?(query.b))
      end

      def initialize(env, tracker, access)
        @env = env
        @tracker = tracker
        @access = access
        @unit = @response = @status = @error = nil
        # Whether ending the unit is still up to this object.
        @pending = false
      end

      # The second `ensure` is for an interrupt that lands in the first. `Interrupts.ensuring` would cost more.
      def respond(app)
        begin
          Log.rescuing("cannot sample a request") { start }
          @unit ? hand_over(@unit.run { @response = app.call(@env) }) : app.call(@env)
        rescue Exception => e # rubocop:disable Lint/RescueException
          @error = e.class
          raise
        ensure
          conclude_early if @pending
        end
      ensure
        conclude_early if @pending
      end

      # What is stored about a slow request: never its query string, headers or body.
      def call
        request_id = short(@env["action_dispatch.request_id"] || @env["HTTP_X_REQUEST_ID"])
        { method: short(@verb), path: short(@path), status: @status, request_id:, error: @error&.name }
      end

      def inspect = "#<#{self.class}>"

      private

      # The app may change the env, so what the visitor asked for is read first.
      def start
        @path = "#{@env["SCRIPT_NAME"]}#{@env["PATH_INFO"]}"
        return if @tracker.settings.ignore?(@path) { ::Rack::Request.new(@env) }

        @verb = @env["REQUEST_METHOD"]
        @asked_under = @env["SCRIPT_NAME"].to_s if Exchange.asks?(@env)
        endpoint = Endpoint.before_routing(@env, @path)
        Interrupts.deferred do
          @unit = @tracker.begin_unit(endpoint, closely: @asked_under && @access.gives_credit?) or next
          @unit.describer = self
          @pending = true
        end
      end

      def short(text) = text&.to_s&.byteslice(0, LONGEST_TEXT)

      def conclude
        name = Endpoint.after_routing(@env, @unit, @verb, @path, @status)
        @unit.name = name if name
        @unit.threshold_ns = @tracker.settings.threshold_ns { ::Rack::Request.new(@env) }
      end

      # The app has failed, or an interrupt has come before the server got its response. Nobody else can close that.
      def conclude_early
        Interrupts.ensuring(-> { close_early }) { Log.rescuing("cannot record a request") { conclude } }
      end

      def close_early
        @pending = false
        @unit.finish
        _, _, body = @response
        body.close if body.respond_to?(:close)
      end

      def hand_over(response)
        followed = Log.rescuing("cannot record a request") { with_unit(response) }
        @unit.abandon unless followed
        (followed || response).tap { @pending = false }
      end

      def with_unit((status, headers, body))
        @status = Integer(status)
        conclude
        # Not decided until now, so that `authorize` can use the session.
        headers = with_profile_url(headers) if @asked_under && @access.grants_profile?(@env)
        return [status, headers, follow(body)] unless body.instance_of?(Array)

        @unit.finish
        [status, headers, body]
      end

      def follow(body)
        @tracker.archive.watch_stream(@unit)
        Body.new(body, @unit)
      end

      def with_profile_url(headers)
        @unit.capture_id = Folder.new_id
        mount_at = @tracker.settings.mount_at or return headers
        headers.merge(URL_HEADER => "#{@asked_under}#{mount_at}/captures/#{@unit.capture_id}")
      end
    end
  end
end

# frozen_string_literal: true

module StackprofRs
  class Middleware
    # Who may see the dashboard, and ask for profiles.
    class Access
      LOOPBACK = /\A(?:::1|(?:::ffff:)?127(?:\.\d{1,3}){3})\z/
      # A tunnel or a proxy connects from loopback on behalf of anyone.
      PROXY_HEADERS = %w[HTTP_X_FORWARDED_FOR HTTP_X_REAL_IP].freeze
      WARY_FOR = 60

      def initialize(authorize)
        @authorize = authorize
        @wary_until = 0
      end

      # A request for a profile is sampled closely before it is known who asks. A stranger cannot keep that up.
      def gives_credit? = (@authorize || development?) && Tracking.now >= @wary_until

      def grants_profile?(env) = allows?(env).tap { |allowed| @wary_until = allowed ? 0 : Tracking.now + WARY_FOR }

      def allows?(env)
        @authorize ? @authorize.call(::Rack::Request.new(env)) : development? && stranger(env).nil?
      rescue StandardError => e
        Log.seldom("authorize failed, so the request was refused", e)
        false
      end

      def refusal(env)
        return "Forbidden\n" if @authorize || !development?

        <<~TEXT
          In development the profiler answers only to loopback, and this request is from #{stranger(env).to_s.dump}.
          To allow a container's host or another address, add to config/environments/development.rb:

              config.stackprof_rs.authorize = ->(request) { request.get_header("REMOTE_ADDR") == #{env["REMOTE_ADDR"].to_s.dump} }
        TEXT
      end

      private

      def development? = defined?(::Rails.env) && ::Rails.env.development?

      # The first address on the request's way that is not loopback.
      def stranger(env)
        forwarded = env["HTTP_FORWARDED"].to_s.b.scan(/for="?\[?([^\]";,]*)/i).flatten
        listed = PROXY_HEADERS.flat_map { |header| env[header].to_s.b.split(",") }
        [env["REMOTE_ADDR"].to_s, *listed, *forwarded].map(&:strip).find { |address| !LOOPBACK.match?(address) }
      end
    end
    private_constant :Access
  end
end

# frozen_string_literal: true

require_relative "local_requests"

module StackprofRs
  module Dashboard
    # Who may see the dashboard, and ask for profiles.
    class Access
      WARY_FOR = 60

      def initialize(authorize)
        @authorize = authorize
        @wary_until = 0
      end

      # A request for a profile is sampled closely before it is known who asks. A stranger cannot keep that up.
      def gives_credit? = (@authorize || development?) && Clock.now >= @wary_until

      def grants_profile?(env) = allows?(env).tap { |allowed| @wary_until = allowed ? 0 : Clock.now + WARY_FOR }

      # For a request that asked for a profile, and was turned away before `grants_profile?`.
      def grow_wary = @wary_until = Clock.now + WARY_FOR

      def allows?(env)
        return development? && LocalRequests.strangers(env).empty? unless @authorize

        Log.rescuing("authorize failed, so the request was refused") { @authorize.call(::Rack::Request.new(env)) }
      end

      def grants_timing?(env) = development? || allows?(env)

      def refusal(env)
        return "Forbidden\n" if @authorize || !development?

        strangers = LocalRequests.strangers(env)
        <<~TEXT + (strangers.all? { |text| LocalRequests.address(text) } ? advice(strangers) : "")
          In development the profiler answers only to loopback, and this request is from #{strangers.first.to_s.dump}.
        TEXT
      end

      private

      def development? = Requests::Settings.development?

      def advice(addresses) = <<~TEXT
        To allow a container's host or another address, add to config/environments/development.rb:

            config.stackprof_rs.authorize = StackprofRs::Middleware.local_requests(also: [#{addresses.map(&:dump).join(", ")}])
      TEXT
    end
  end
end

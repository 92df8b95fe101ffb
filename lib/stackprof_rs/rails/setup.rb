# frozen_string_literal: true

require_relative "../middleware"
require_relative "../job_middleware"
require_relative "hosts"

module StackprofRs
  # What the Railtie does when it is enabled.
  module RailsSetup
    DASHBOARD = "stackprof_rs.dashboard"

    # First in the stack, so that it times all of a request. It gives way to a Middleware that the app has added itself.
    class Front < Middleware
      def initialize(app, options)
        super
        stack = ::Rails.application.middleware
        @tracker = nil if stack.any? { |entry| entry.klass == Middleware }
        @hosts = @tracker && RailsHosts.checked_in(stack)
        @app = ->(env) { forgetting_refusals(app, env) } if @hosts
      end

      private

      def forgetting_refusals(app, env)
        app.call(env)
      ensure
        forget(env) if @hosts.refused?(env)
      end

      def forget(env)
        @tracker.native.abandon(env)
        @access.grow_wary if Native.asks_for_profile?(env)
      end

      def serve_dashboard(env)
        env[DASHBOARD] = @dashboard
        @app.call(env)
      end
    end

    # Last in the stack, so that Rails has checked the host, and `authorize` can use the session.
    class Back
      def initialize(app)
        @app = app
      end

      def call(env) = (env[DASHBOARD] || @app).call(env)
    end

    class << self
      def call(app, options)
        StackprofRs.logger ||= ::Rails.logger
        path = options[:path] || Config.variable(:path).then { _1.empty? ? "tmp/profiles" : _1 }
        options = { **options, path: Output.path?(path) ? File.absolute_path(path, app.root) : path }
        jobs = options.delete(:jobs)
        app.middleware.unshift(Front, options)
        app.middleware.use(Back)
        hook_jobs(job_options(options, jobs)) unless jobs == false
      end

      private

      # Rules that are about requests do not carry over.
      def job_options(options, own)
        unless [nil, true].include?(own) || own.is_a?(Hash)
          raise ArgumentError, "jobs must be a Hash of options, or false, not #{own.inspect}"
        end

        shared = options.reject { |name, value| name == :ignore || (name == :slower_than && value.respond_to?(:call)) }
        own.is_a?(Hash) ? shared.merge(own) : shared
      end

      def hook_jobs(options)
        middleware = JobMiddleware.new(options)
        ::ActiveSupport.on_load(:active_job) { around_perform(middleware, prepend: true) }
        return unless defined?(::Sidekiq.configure_server)

        ::Sidekiq.configure_server { |config| config.server_middleware { |chain| chain.add(JobMiddleware, options) } }
      end
    end
  end
  private_constant :RailsSetup
end

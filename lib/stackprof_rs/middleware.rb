# frozen_string_literal: true

require "rack"
require_relative "requests/requests"
require_relative "dashboard/access"
require_relative "dashboard/routes"
require_relative "requests/exchange"
require_relative "requests/response_part"

module StackprofRs
  # Rack middleware that samples every request, keeps the slow ones, and serves a dashboard of them.
  class Middleware
    # A rule for `authorize:` that admits loopback, and the addresses or ranges in `also`. Unlike a comparison of
    # REMOTE_ADDR, it refuses what a proxy or a tunnel at one of those addresses forwards from elsewhere.
    def self.local_requests(also: []) = Dashboard::LocalRequests.new(also)

    def initialize(app, options = {}, **more)
      @app = app
      @settings = Requests::Settings.new({ **options, **more })
      @tracker = Watcher.disabled? ? nil : Requests::Tracker.new(@settings)
      @access = Dashboard::Access.new(@settings.authorize)
      @dashboard = @tracker && @settings.mount_at && Dashboard::Routes.new(@tracker, @access)
    end

    # The extension runs a plain request by itself, and leaves the others to `serve_in_ruby`.
    def call(env)
      return @app.call(env) unless @tracker

      @tracker.native.serve(env, GC.total_time) { |plain| plain ? @app.call(env) : serve_in_ruby(env) }
    end

    # Waits, for a few seconds at most, until what this process has captured is on disk.
    def flush = tap { @tracker&.archive&.flush }

    # Flushes, and ends the sampling and the threads. Another request starts them again.
    def stop = tap { @tracker&.stop }

    def inspect = "#<#{self.class} #{Text.printable(@settings.path)}>"

    private

    def serve_in_ruby(env)
      @dashboard&.serves?(env) ? serve_dashboard(env) : Requests::Exchange.new(env, @tracker, @access).respond(@app)
    end

    def serve_dashboard(env) = @dashboard.call(env)
  end
end

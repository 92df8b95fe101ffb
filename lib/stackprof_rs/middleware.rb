# frozen_string_literal: true

require "rack"
require_relative "tracking"
require_relative "middleware/access"
require_relative "middleware/dashboard"
require_relative "middleware/exchange"

module StackprofRs
  # Rack middleware that samples every request, keeps the slow ones, and serves a dashboard of them.
  class Middleware
    def initialize(app, options = {}, **more)
      @app = app
      @settings = Tracking::Settings.new({ **options, **more })
      @tracker = Watcher.disabled? ? nil : Tracking::Tracker.new(@settings)
      @access = Access.new(@settings.authorize)
      @dashboard = @tracker && @settings.mount_at && Dashboard.new(@tracker, @access)
    end

    def call(env)
      return @app.call(env) unless @tracker
      return serve_dashboard(env) if @dashboard&.serves?(env)

      Exchange.new(env, @tracker, @access).respond(@app)
    end

    # Waits, for a few seconds at most, until what this process has captured is on disk.
    def flush = tap { @tracker&.archive&.flush }

    # Flushes, and ends the sampling and the threads. Another request starts them again.
    def stop = tap { @tracker&.stop }

    def inspect = "#<#{self.class} #{Text.printable(@settings.path)}>"

    private

    def serve_dashboard(env) = @dashboard.call(env)
  end
end

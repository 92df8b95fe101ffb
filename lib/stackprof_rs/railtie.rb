# frozen_string_literal: true

require_relative "core"

module StackprofRs
  # Adds the middleware and the job hooks to a Rails app, in development or where `config.stackprof_rs.enabled` is true.
  # Starts continuous export where `config.stackprof_rs.continuous` or the environment asks for it.
  class Railtie < ::Rails::Railtie
    config.stackprof_rs = ::ActiveSupport::OrderedOptions.new

    # Rails runs whatever an initializer comes `after:` ahead of its turn, which would put the app's initializers before
    # those of later gems. One that belongs to the application class follows config/initializers without asking to.
    ::ActiveSupport.on_load(:before_configuration, yield: true, run_once: true) do
      ::Rails::Application.initializer("stackprof_rs", before: :build_middleware_stack) { Railtie.instance.attach(_1) }
    end

    def attach(app)
      options = app.config.stackprof_rs.to_h
      continuous = options.delete(:continuous)
      enabled = options.delete(:enabled)
      enabled = Config::Parse::BOOLEANS.fetch(Config.variable(:enabled), ::Rails.env.development?) if enabled.nil?
      if enabled
        require_relative "rails/setup"
        RailsSetup.call(app, options)
      end
      export(app, continuous)
    end

    private

    # The environment has the last word on switching it off, so that a deploy can.
    def export(app, options)
      switch = Config::Parse::BOOLEANS[Config.variable(:continuous)]
      options = switch || !Config.variable(:to).empty? if options.nil?
      return if !options || switch == false

      require_relative "rails/export"
      RailsExport.call(app, options)
    end
  end
  private_constant :Railtie
end

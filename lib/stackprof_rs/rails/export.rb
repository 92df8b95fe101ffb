# frozen_string_literal: true

require_relative "../export/exporter"

module StackprofRs
  # What the Railtie does for `config.stackprof_rs.continuous`.
  module RailsExport
    # Gives samples their endpoint where the middleware, which does the same, is off.
    module Actions
      private

      def process_action(...)
        RailsExport.labelled? ? super : RailsExport.at_endpoint("#{self.class.name}##{action_name}") { super }
      end
    end

    class << self
      def call(app, options)
        unless options == true || options.is_a?(Hash)
          raise ArgumentError, "continuous must be true, false or a Hash of options, not a #{options.class}"
        end

        StackprofRs.logger ||= ::Rails.logger
        StackprofRs.continuous(**with_defaults(app, options == true ? {} : options)) if Export::Lifecycle.running.empty?
        label_work unless Watcher.disabled?
      end

      def labelled? = Native.in_request? || Labels.current&.key?("endpoint")

      def at_endpoint(name) = labelled? ? yield : @tracker.follow(Text.of(name), 0, nil, nil, nil) { |_number| yield }

      private

      def label_work
        @tracker = Native::Tracker.labelling
        ::ActiveSupport.on_load(:action_controller) { prepend Actions }
        ::ActiveSupport.on_load(:active_job) do
          around_perform { |job, perform| RailsExport.at_endpoint(job.class.name, &perform) }
        end
      end

      def with_defaults(app, given)
        service = app.class.name.to_s.delete_suffix("::Application").underscore.presence
        settings = Export::Settings
        options = { service:, to: settings::SCHEMA.defaults[:to], **settings.from_environment, **given.compact }
        is_folder = Output.path?(options[:to]) && !settings::NOT_A_FOLDER.match?(options[:to].to_s.b)
        is_folder ? { **options, to: File.absolute_path(options[:to], app.root) } : options
      end
    end
  end
  private_constant :RailsExport
end

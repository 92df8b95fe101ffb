# frozen_string_literal: true

module StackprofRs
  module Export
    # Carries the running exporters into forks and daemons, and stops them at exit.
    module Lifecycle
      # Ruby calls `_fork` for every fork that goes on to run Ruby, except that of `daemon`.
      module Forks
        def _fork = super.tap { |pid| Lifecycle.tell(:start) if pid.zero? }

        def daemon(...)
          Lifecycle.tell(:before_daemon)
          super.tap { Lifecycle.tell(:after_daemon) }
        rescue StandardError
          Lifecycle.tell(:after_failed_daemon)
          raise
        end
      end

      @running = []

      class << self
        attr_reader :running

        def add(exporter)
          running << exporter
          Process.singleton_class.prepend(Forks)
          return if @exit_hook

          @exit_hook = at_exit do
            @exit_hook = nil
            tell(:stop)
          end
        end

        def remove(exporter) = running.delete(exporter)

        def tell(event) = running.dup.each { |exporter| Log.rescuing("export failed") { exporter.send(event) } }
      end
    end
  end
end

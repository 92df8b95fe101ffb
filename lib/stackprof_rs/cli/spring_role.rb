# frozen_string_literal: true

module StackprofRs
  module CLI
    # What this process is to Spring, whose client hands a Rails command to a server that keeps the app loaded.
    class SpringRole
      def initialize(plan)
        @plan = plan
        @arguments = File.basename($PROGRAM_NAME) == "spring" ? ARGV.dup : []
      end

      # A server that the client starts outlives `run`. If it were profiled, so would be every later command.
      def in_background?
        @arguments == %w[server --background] || (ENV.key?("SPRING_ORIGINAL_ENV") && (@plan.spring? || @plan.over?))
      end

      # Known only at exit. Spring's client runs some commands itself, such as `rails server`, and those load Rails.
      def client? = defined?(::Spring::Client::Run) && !defined?(::Rails::Application) && @arguments.first != "server"
    end
  end
end

# frozen_string_literal: true

module StackprofRs
  # Tells, once a request has been answered, whether Rails refused it for its Host.
  class RailsHosts
    ACCEPTED = "action_dispatch.authorized_host"

    # Nil if this stack of middleware accepts every host.
    def self.checked_in(stack)
      entry = stack.find { |each| each.name == "ActionDispatch::HostAuthorization" }
      new(entry.klass, entry.args.first) if entry && Array(entry.args.first).any?
    end

    def initialize(authorization, hosts)
      @refuses = authorization.new(->(_) { false }, hosts, response_app: ->(_) { true })
    end

    # Rails' mark is also missing if an earlier middleware answered, or passed on a copy of the env.
    def refused?(env) = !env.key?(ACCEPTED) && @refuses.call(env.dup)
  end
  private_constant :RailsHosts
end

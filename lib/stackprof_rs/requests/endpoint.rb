# frozen_string_literal: true

module StackprofRs
  module Requests
    # The name under which a request is counted.
    module Endpoint
      # The app may put a name of its own in the env.
      KEY = "stackprof_rs.endpoint"
      # A part of a path with a digit in it, other than a version, or a very long one.
      IDENTIFIER = %r{(?<=/)(?!v\d{1,2}(?:/|\z))(?:[^/\d]*+\d|[^/]{25})[^/]*+}
      LONGEST = 120
      ROUTING = "(routing)"

      class << self
        def before_routing(env, path) = defined?(::ActionDispatch) ? ROUTING : by_path(env["REQUEST_METHOD"], path)

        # Nil if it has its name already.
        def after_routing(env, unit, verb, path, status)
          chosen = env[KEY] || env["sinatra.route"]
          return chosen.to_s if chosen
          return if unit.named?
          return "(not found)" if status == 404

          unit.endpoint == ROUTING ? by_path(verb, path) : unit.endpoint
        end

        private

        def by_path(verb, path) = "#{verb} #{path.b.gsub(IDENTIFIER, ":id")}".byteslice(0, LONGEST)
      end
    end
  end
end

# frozen_string_literal: true

require_relative "../core"
require_relative "settings"
require_relative "tracker"

# Each request or job is a Unit, which a Tracker samples and an Archive stores if it was slow.
module StackprofRs
  private_constant :Requests
end

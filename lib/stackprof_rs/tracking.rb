# frozen_string_literal: true

require_relative "core"
require_relative "tracking/settings"
require_relative "tracking/tracker"

# Tracking serves requests and jobs: each is a Unit, which a Tracker samples and an Archive stores if it was slow.
module StackprofRs
  private_constant :Tracking
end

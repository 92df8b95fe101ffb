# frozen_string_literal: true

require_relative "core"
require_relative "tracking/settings"
require_relative "tracking/tracker"

# Gains its private Tracking here.
module StackprofRs
  # What requests and jobs share: each is a Unit, which a Tracker samples and an Archive stores if it was slow.
  module Tracking
    def self.now = Process.clock_gettime(Process::CLOCK_MONOTONIC)
  end
  private_constant :Tracking
end

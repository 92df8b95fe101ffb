# frozen_string_literal: true

require_relative "duration"
require_relative "watcher"
require_relative "capture"
require_relative "watch"

# Gains slow-call capture here.
module StackprofRs
  autoload :Middleware, File.join(__dir__, "middleware")
  autoload :JobMiddleware, File.join(__dir__, "job_middleware")

  # Gives the block a Capture of each call to a matching method that takes longer than `slower_than:` seconds.
  def self.watch(...) = Watch.new(...)
end

# frozen_string_literal: true

# Gains continuous export here.
module StackprofRs
  autoload :Exporter, File.join(__dir__, "exporter")

  # Samples this process and its forks until they exit, and stores a profile every few seconds. Returns an Exporter.
  def self.continuous(**options) = Exporter.new(options)
end

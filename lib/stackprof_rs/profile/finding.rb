# frozen_string_literal: true

module StackprofRs
  # One thing that made a profile slow. `file` and `line` are the app's, and `share` is from 0 to 1.
  Finding = Struct.new(:kind, :seconds, :share, :count, :file, :line, :culprit, :summary, :remedy) do # rubocop:disable Lint/StructNewOverride
    def to_h = { **super, culprit: culprit&.to_h }

    def to_s = "#{summary}. #{remedy}"
  end

  # The endpoint, job or thread that held what was waited for, its line, and for how much of the wait it was seen to.
  Finding::Culprit = Struct.new(:name, :file, :line, :seconds)
end

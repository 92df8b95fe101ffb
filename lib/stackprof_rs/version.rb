# frozen_string_literal: true

module StackprofRs
  VERSION = "0.2.0"
end

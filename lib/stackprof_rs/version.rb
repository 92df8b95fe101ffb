# frozen_string_literal: true

module StackprofRs
  VERSION = "0.1.0"
end

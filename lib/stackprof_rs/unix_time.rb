# frozen_string_literal: true

module StackprofRs
  # The extension's times as Ruby's.
  module UnixTime
    def self.at(nanoseconds) = nanoseconds && Time.at(0, nanoseconds, :nanosecond, in: "UTC")
  end
  private_constant :UnixTime
end

# frozen_string_literal: true

module StackprofRs
  # The parent of all of the gem's own errors.
  class Error < StandardError
    # The profile that could not be written, if that is what failed.
    attr_reader :profile

    def initialize(message = nil, profile: nil)
      super(message)
      @profile = profile
    end
  end

  # This platform, Ruby or release cannot do it.
  class UnsupportedError < Error; end

  # The operating system refused.
  class PermissionError < Error; end

  # A file is not a profile that can be read.
  class FormatError < Error; end

  # A profile could not be encoded or written.
  class SerializeError < Error; end
end

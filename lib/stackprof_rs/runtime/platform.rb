# frozen_string_literal: true

require "rbconfig"

module StackprofRs
  # Which build of the extension suits this Ruby and this system. The installer reads this file too.
  module Platform
    SERIES = RUBY_VERSION[/\d+\.\d+/].freeze
    # The Linux build reads Ruby's private structures, so it is only for the versions that it was tested with.
    TESTED = %w[3.1 3.2 3.3 3.4 4.0].freeze
    # Below a folder on the load path. An extension works only with the Ruby version that it was built for.
    LIBRARY = "stackprof_rs/#{SERIES}/stackprof_rs.#{RbConfig::CONFIG["DLEXT"]}".freeze
    # Beside the library: a file that marks it as the portable build, and one that says why it could not be built.
    PORTABLE_MARK = "stackprof_rs/#{SERIES}/portable".freeze
    FAILURE = "stackprof_rs/#{SERIES}/failure.txt".freeze

    class << self
      def any_build? = RUBY_ENGINE == "ruby" && !RUBY_PLATFORM.match?(/mswin|mingw|cygwin|wasi/)

      def linux_build? = any_build? && RUBY_PLATFORM.include?("linux") && tested?

      def tested? = TESTED.include?(SERIES)
    end
  end
end

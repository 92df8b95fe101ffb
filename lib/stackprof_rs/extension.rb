# frozen_string_literal: true

# Gains its private `Native` module here.
module StackprofRs
  # Loads the native extension, which defines `Native`.
  module Extension
    SUPPORTED = RUBY_ENGINE == "ruby" && RUBY_PLATFORM.include?("linux")
    OBSTACLE = "needs CRuby on Linux, and this is #{RUBY_ENGINE} on #{RUBY_PLATFORM}".freeze
    FEATURE = "stackprof_rs/#{RUBY_VERSION[/\d+\.\d+/]}/stackprof_rs.so".freeze

    # What labels and spans call where there is no extension.
    module Absent
      LABELS_KEY = :stackprof_rs_labels

      def self.labels_changed = nil
      def self.wants_spans? = false
    end

    class << self
      def load
        return StackprofRs.const_set(:Native, Absent) unless SUPPORTED

        require File.join(folder, FEATURE)
      end

      # The load-path folder that holds it: ours in a checkout, but RubyGems may keep extensions apart.
      def folder
        found = [File.dirname(__FILE__, 2), *$LOAD_PATH].find { |folder| File.file?(File.join(folder, FEATURE)) }
        return File.expand_path(found) if found

        raise LoadError, "stackprof_rs is not built for Ruby #{RUBY_VERSION}: " \
                         "install the gem with this Ruby, or run `rake compile` in a checkout"
      end

      def ensure_supported
        raise UnsupportedError, "stackprof_rs #{OBSTACLE}; profile on a Linux machine or container" unless SUPPORTED
      end
    end
  end

  Extension.load
  private_constant :Extension, :Native
end

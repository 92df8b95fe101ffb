# frozen_string_literal: true

# Gains its private `Native` module here.
module StackprofRs
  # Loads the native extension, which defines `Native`.
  module Extension
    SUPPORTED = RUBY_ENGINE == "ruby" && RUBY_PLATFORM.include?("linux")
    OBSTACLE = "needs CRuby on Linux, and this is #{RUBY_ENGINE} on #{RUBY_PLATFORM}".freeze
    # Holds all of the gem's Ruby files, which tells its frames from the program's.
    GEM_FOLDER = File.dirname(__dir__).freeze
    FEATURE = "stackprof_rs/#{RUBY_VERSION[/\d+\.\d+/]}/stackprof_rs.so".freeze

    # What labels, spans and Background call where there is no extension.
    module Absent
      LABELS_KEY = :stackprof_rs_labels

      def self.labels_changed = nil
      def self.pid = Process.pid
      def self.wants_spans? = false
      def self.unless_returned(_undo) = yield
      def self.monotonic_ns = Process.clock_gettime(Process::CLOCK_MONOTONIC, :nanosecond)
      def self.unix_ns = Process.clock_gettime(Process::CLOCK_REALTIME, :nanosecond)
    end

    class << self
      def load
        return StackprofRs.const_set(:Native, Absent) unless SUPPORTED

        require File.join(folder, FEATURE)
        Native.own_folder = "#{GEM_FOLDER}/"
      end

      # The load-path folder that holds it: ours in a checkout, but RubyGems may keep extensions apart.
      def folder
        found = [File.dirname(GEM_FOLDER), *$LOAD_PATH].find { |folder| File.file?(File.join(folder, FEATURE)) }
        return File.expand_path(found) if found

        raise LoadError, "stackprof_rs is not built for Ruby #{RUBY_VERSION}: " \
                         "install the gem with this Ruby, or run `rake compile` in a checkout"
      end

      def ensure_supported
        raise UnsupportedError, "stackprof_rs #{OBSTACLE}; profile on a Linux machine or container" unless SUPPORTED
      end

      # Why nothing can be measured in this process, or nil. The extension relies on how Ruby's own collector works.
      def obstacle
        return OBSTACLE unless SUPPORTED

        collector = GC.config[:implementation] if GC.respond_to?(:config)
        return if collector in nil | "default"

        "needs Ruby's default garbage collector, not #{collector}; unset RUBY_GC_LIBRARY"
      end

      def ensure_measurable
        ensure_supported
        reason = obstacle
        raise UnsupportedError, "stackprof_rs #{reason}" if reason
      end
    end
  end

  Extension.load
  private_constant :Extension, :Native
end

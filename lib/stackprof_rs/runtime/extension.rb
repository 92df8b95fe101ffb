# frozen_string_literal: true

require_relative "platform"

# Gains its private `Native` module here.
module StackprofRs
  # Loads the native extension, which defines `Native`.
  module Extension
    # Holds all of the gem's Ruby files, which tells its frames from the program's.
    GEM_FOLDER = File.dirname(__dir__).freeze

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
        @absence = Platform.linux_build? ? load_library : load_if_possible
        return Native.own_folder = "#{GEM_FOLDER}/" if loaded?

        StackprofRs.send(:remove_const, :Native) if StackprofRs.const_defined?(:Native, false)
        StackprofRs.const_set(:Native, Absent)
      end

      def loaded? = @absence.nil?

      def portable? = loaded? && Native::PORTABLE

      # The load-path folder that holds it: ours in a checkout, but RubyGems may keep extensions apart.
      def folder
        folder_with(Platform::LIBRARY) or
          raise LoadError, "stackprof_rs is not built for Ruby #{RUBY_VERSION}: " \
                           "install the gem with this Ruby, or run `rake compile` in a checkout"
      end

      def ensure_supported
        raise UnsupportedError, "stackprof_rs #{@absence}" unless loaded?
      end

      # Why nothing can be measured in this process, or nil. The extension relies on how Ruby's own collector works.
      def obstacle
        return @absence unless loaded?

        collector = GC.config[:implementation] if GC.respond_to?(:config)
        return if collector in nil | "default"

        "needs Ruby's default garbage collector, not #{collector}; unset RUBY_GC_LIBRARY"
      end

      def ensure_measurable
        reason = obstacle
        raise UnsupportedError, "stackprof_rs #{reason}" if reason
      end

      # Why this build lacks what only the Linux build has, or nil.
      def linux_obstacle
        return unless portable?
        return "needs Linux, and this is #{RUBY_PLATFORM}" unless RUBY_PLATFORM.include?("linux")
        return "has not been tested with Ruby #{Platform::SERIES}; look for a newer gem" unless Platform.tested?

        "needs the Linux build; install the gem without STACKPROF_RS_PORTABLE"
      end

      def ensure_linux(feature)
        ensure_supported
        reason = linux_obstacle
        raise UnsupportedError, "#{feature} #{reason}" if reason
      end

      private

      def folder_with(name)
        found = [File.dirname(GEM_FOLDER), *$LOAD_PATH].find { |folder| File.file?(File.join(folder, name)) }
        found && File.expand_path(found)
      end

      def load_library = require(File.join(folder, Platform::LIBRARY)).then { nil }

      # Returns why not. Where the gem has never been tried, it must not stop the app from starting.
      def load_if_possible
        return "needs CRuby on Linux or macOS, not #{RUBY_ENGINE} on #{RUBY_PLATFORM}" unless Platform.any_build?
        return load_library if folder_with(Platform::PORTABLE_MARK)

        failure = folder_with(Platform::FAILURE)&.then { File.read(File.join(_1, Platform::FAILURE)) }
        "has no extension for Ruby #{RUBY_VERSION} on #{RUBY_PLATFORM}: #{failure || "it was not built."} " \
          "To try again, run `gem pristine stackprof_rs --verbose`"
      rescue LoadError => e
        "cannot load its extension on Ruby #{RUBY_VERSION} and #{RUBY_PLATFORM}: #{e.message}"
      end
    end
  end

  Extension.load
  private_constant :Extension, :Native, :Platform
end

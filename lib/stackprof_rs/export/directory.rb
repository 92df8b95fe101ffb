# frozen_string_literal: true

require_relative "../profile/folder"

module StackprofRs
  module Export
    # Stores each window as a file, and deletes the oldest to stay within `max_bytes`.
    class Directory < Folder
      # Listing a large folder costs more than a window does. So a process prunes once it has written this share of the
      # limit, and leaves room for ten processes to do the same.
      PRUNE_AFTER = 0.01
      PRUNE_TO = 0.9

      def initialize(settings)
        super(File.absolute_path(settings.to))
        @labels = { "service" => settings.service, **settings.labels }
        @max_bytes = settings.max_bytes
        @unpruned = @max_bytes
      end

      def check
        FileUtils.mkdir_p(path)
        Output.check(file(Directory.new_id))
      rescue SystemCallError => e
        raise Output::DENIED.include?(e.class) ? PermissionError : Error,
              "cannot make the folder #{path}: #{Output.cause(e)}; choose another with to:"
      end

      def parts(window) = [Native.labelled_window(window.pprof, @labels)]

      def deliver(_window, pprof)
        put(Directory.new_id, pprof)
        @unpruned += pprof.bytesize
      ensure
        prune_if_due
      end

      def to_s = path

      private

      def prune_if_due
        return if @unpruned < @max_bytes * PRUNE_AFTER

        @unpruned = 0
        prune(Float::INFINITY, @max_bytes * PRUNE_TO)
      end
    end
  end
end

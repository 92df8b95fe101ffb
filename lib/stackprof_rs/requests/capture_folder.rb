# frozen_string_literal: true

require_relative "../profile/folder"

module StackprofRs
  module Requests
    # One file for each slow request or job.
    class CaptureFolder < Folder
      # For one listing, to read the files of other releases, which have no summary of ours in their header.
      PATIENCE_NS = 400_000_000

      # The summaries, newest first, and how many files are damaged or have yet to be read.
      Listing = Struct.new(:summaries, :damaged, :unread)

      def initialize(path)
        super
        @known = {}
        @failure = nil
      end

      # Returns the file's path.
      def write(id, profile, settings)
        bytes = profile.send(:to_capture_file)
        if bytes.bytesize > settings.max_bytes
          raise SerializeError, "a capture of #{bytes.bytesize} bytes is over max_bytes; raise that option to keep it"
        end

        @failure = nil
        put(id, bytes).tap { prune(settings.keep, settings.max_bytes) }
      rescue Error, SystemCallError => e
        @failure = e.message
        raise
      end

      # Why captures cannot be written, or why this process's last one was not. Nil if all is well.
      def obstacle
        FileUtils.mkdir_p(path)
        Output.check(file(Folder.new_id))
        @failure
      rescue Error => e
        e.message
      rescue SystemCallError => e
        "cannot create #{path}: #{Output.cause(e)}"
      end

      # Only the files of unfinished requests change, so the others are read once.
      def listing
        known = @known.reject { |_, summary| summary[:unfinished] }
        all = ids.to_h { |id| [id, known[id]] }
        all.merge!(summaries_of(all.keys.reject { |id| known[id] }))
        @known = all.select { |_, summary| summary }
        Listing.new(@known.values, all.count { |id, summary| summary.nil? && File.exist?(file(id)) },
                    all.values.count(false))
      end

      # Nil if it has been pruned, or is damaged.
      def summary(id) = summaries_of([id])[id]

      private

      def summaries_of(ids)
        summaries = Native.capture_summaries(ids.map { file(_1) }, Profile.send(:working_folder), PATIENCE_NS)
        ids.zip(summaries).to_h { |id, summary| [id, summary && with_id(id, **summary)] }
      end

      def with_id(id, started_ns:, **summary) = { id: Text.of(id), started_at: Clock.time_at(started_ns), **summary }
    end
  end
end

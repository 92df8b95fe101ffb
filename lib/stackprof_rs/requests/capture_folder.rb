# frozen_string_literal: true

require_relative "../profile/folder"

module StackprofRs
  module Requests
    # One file for each slow request or job.
    class CaptureFolder < Folder
      Summary = Struct.new(:started_at, :elapsed, :cause, :metadata)

      # Returns the file's path.
      def write(id, profile, settings)
        bytes = profile.to_pprof
        if bytes.bytesize > settings.max_bytes
          raise SerializeError, "a capture of #{bytes.bytesize} bytes is over max_bytes; raise that"
        end

        put(id, bytes).tap { prune(settings.keep, settings.max_bytes) }
      end

      def summaries
        super { Summary.new(_1.started_at, _1.duration, Capture.new(_1).cause, _1.metadata) }
      end
    end
  end
end

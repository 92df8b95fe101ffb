# frozen_string_literal: true

module StackprofRs
  module Requests
    # Logs each line's N+1 once. A development database is small, so such a request is seldom slow.
    module NPlusOneLog
      @told = {}

      # Returns whether the profile has one that is new.
      def self.tell(profile)
        findings = profile.findings.select { _1.kind == :n_plus_one && !@told.key?([_1.file, _1.line]) }
        findings.each do |finding|
          @told[[finding.file, finding.line]] = true
          Log.warning("N+1 queries in #{profile.metadata[:name]}: #{finding}")
        end.any?
      end
    end
  end
end

# frozen_string_literal: true

module StackprofRs
  # What `stackprof-rs diff --per` asks of a profile.
  class Profile
    private

    def scaled(factor) = Profile.new(Native.scaled(@native, factor))

    # The baseline and this, each as one average request.
    def per_request_with(baseline) = Native.per_request(baseline.native, @native).map { Profile.new(_1) }

    # The report, and a Hash for each endpoint.
    def compare_endpoints(baseline, metric: nil, limit: 20, **options)
      baseline.send(:recorded, metric || default_metric)
      Native.compare_endpoints(baseline.native, @native, recorded(metric),
                               { limit: rows(limit), base_folder: working_folder, **options })
    end
  end
end

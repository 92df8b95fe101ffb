# frozen_string_literal: true

# CI installs every package that the specs use, so there a skip for a missing one is a failure. Such a skip's reason
# must say "not installed" or "cannot load". SPEC_MAY_LACK names the gems that cannot be had for the Ruby under test.
module MissingPackages
  REASON = /not installed|cannot load/

  def self.forbidden?(reason)
    excused = ENV.fetch("SPEC_MAY_LACK", "").split
    ENV.key?("CI") && REASON.match?(reason) && !reason.downcase.scan(/[\w-]+/).intersect?(excused)
  end

  def skip(reason = nil)
    raise "#{reason}, and CI must not skip for that: add it to bin/setup" if MissingPackages.forbidden?(reason)

    super
  end
end

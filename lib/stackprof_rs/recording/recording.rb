# frozen_string_literal: true

module StackprofRs
  # A recording in progress, from `StackprofRs.start`. Any thread may use it.
  class Recording
    def initialize(session)
      @session = session
    end

    def running? = @session.running?

    # Stops, writes `out:` and returns the Profile. Later calls return the same one, also if writing failed.
    def stop = @session.stop

    # A Profile of everything so far. The recording goes on.
    def snapshot = @session.snapshot

    def inspect = "#<#{self.class} #{running? ? "running" : "stopped"}>"
  end
end

# frozen_string_literal: true

module StackprofRs
  # The `scheduler:` and `kernel_events:` options.
  module KernelEvents
    NAME = /\A[\w-]{1,128}:[\w-]{1,128}\z/
    # Each takes half a MiB for each thread.
    MOST = 32
    TYPE = Config::Type.new(
      %(an Array of up to #{MOST} tracepoints, such as "block:block_rq_issue"), parse: Config::Parse::LIST
    ) { |value| !value || (value.is_a?(Array) && value.size <= MOST && value.all? { NAME.match?(_1.to_s.b) }) }

    class << self
      # Nil if there are none. Raises unless this process may record them all.
      def sources(scheduler, names)
        names ||= []
        return if !scheduler && names.empty?

        Extension.ensure_linux("recording the kernel's events")
        Native::KernelSources.new(scheduler == true, names.map { |name| name.to_s.b.split(":") }.uniq)
      end
    end
  end
  private_constant :KernelEvents
end

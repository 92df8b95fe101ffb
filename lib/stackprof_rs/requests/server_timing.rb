# frozen_string_literal: true

module StackprofRs
  module Requests
    # The header that puts a request's split in the browser's network tools.
    module ServerTiming
      NAME = ::Rack.release.to_i >= 3 ? "server-timing" : "Server-Timing"
      PARTS = { queue: "In the queue", total: "In the app", cpu: "On a CPU", db: "SQL",
                gc: RUBY_VERSION >= "3.3" ? "GC" : "GC (estimate)", gvl: "Waiting for the GVL" }.freeze

      class << self
        # As a Hash to merge into the headers. Rails may have added entries of its own, and those stay.
        def header(headers, split)
          return {} unless split

          name = headers.keys.find { |key| NAME.casecmp?(key) } || NAME
          { name => [*headers[name], *PARTS.keys.filter_map { entry(_1, split) }].join(", ") }
        end

        private

        def entry(part, split)
          nanoseconds = split[part] or return
          count = " (#{split[:queries]} #{split[:queries] == 1 ? "query" : "queries"})" if part == :db
          %(#{part};dur=#{(nanoseconds / 1e6).round(2)};desc="#{PARTS[part]}#{count}")
        end
      end
    end
  end
end

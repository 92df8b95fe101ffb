# frozen_string_literal: true

module StackprofRs
  module Dashboard
    # What `go tool pprof` and scrapers fetch. Each answer is a Profile, or a status and its reason.
    class PprofRoutes
      DEFAULT_SECONDS = 30
      BUSY = [429, "Other profiles are being taken; try again when they end."].freeze
      HEAP_IS_OFF = [409, "The live heap is not being followed. Give the middleware heap: true."].freeze

      def initialize(tracker)
        @tracker = tracker
      end

      def answer(name, query)
        case name
        when "heap" then unsupported(:heap) || heap(query["gc"] == "1")
        when "allocs" then unsupported(:allocations) || timed(name, query["seconds"])
        else timed(name, query["seconds"])
        end
      end

      private

      def unsupported(feature) = MemorySupport.obstacles[feature]&.then { |reason| [501, "Not available: #{reason}."] }

      def scrape(kind, seconds) = @tracker.archive.scrapes.take(kind, seconds, @tracker.settings)

      def timed(kind, text)
        seconds = text.nil? ? DEFAULT_SECONDS : Duration.parse(text)
        return [400, "seconds must be a number from 1 to #{Requests::Scrapes::LONGEST}."] unless seconds

        scrape(kind, seconds.clamp(1, Requests::Scrapes::LONGEST)) || BUSY
      end

      def heap(collect_first)
        return HEAP_IS_OFF unless @tracker.settings.heap

        Interrupts.deferred { @tracker.start }
        return HEAP_IS_OFF unless @tracker.archive.heap.running?

        profile = scrape(collect_first ? "collected" : "heap", 0) or return BUSY
        profile.total(:inuse_space) ? profile : [409, profile.stats[:notes].join(" ")]
      end
    end
  end
end

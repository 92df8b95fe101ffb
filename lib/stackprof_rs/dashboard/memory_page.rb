# frozen_string_literal: true

require_relative "page"
require_relative "worker_memory"

module StackprofRs
  module Dashboard
    # Each worker's RSS over time, and the app's lines whose objects stay alive.
    class MemoryPage < Page
      TITLE = "Memory"
      PATH = "/memory"
      MOST_LINES = 20
      CHART = { width: 240, height: 36 }.freeze
      # Even an idle worker writes more often than this, in seconds.
      LONGEST_SILENCE = Requests::EndpointRecorder::WINDOW_WHEN_IDLE + 30

      def initialize(tracker, base, query)
        super
        GC.start if @query["gc"] == "1"
        tracker.archive.note_memory
        workers = WorkerMemory.all(tracker.archive.windows.memory_readings)
        @living = workers.select { living?(_1.seen_at) }
        @lines = WorkerMemory.lines(@living).first(MOST_LINES)
        @paging = Paging.new(workers.map(&:facts), @query["page"])
      end

      def facts = { lines: @lines, workers: @paging.rows, **@paging.facts, notices: }

      private

      def living?(seen_at) = Clock.time - seen_at < LONGEST_SILENCE

      def notices
        [@tracker.archive.captures.obstacle&.then { "Figures cannot be written: #{_1}." },
         (MemorySupport.obstacles[:heap]&.then { "The heap cannot be followed: #{_1}." } if @tracker.settings.heap),
         *@living.map(&:note).uniq].compact
      end

      def content
        return [warnings(notices), empty("No worker has served a request yet.")] if @paging.rows.empty?

        [warnings(notices), tag(:h2, "Workers"), workers, pager(@paging), legend, tag(:h2, "Lines"), lines]
      end

      def workers
        names = ["RSS", "Grown", *(["Ruby's objects", "With a stack", "Unexplained"] if heaps?)]
        headings = [tag(:th, "Worker"), *names.map { tag(:th, _1, class: "number") }, tag(:th, "RSS over time")]
        table("memory", headings, @paging.rows.map { worker(_1, names) })
      end

      def heaps? = @paging.rows.any? { _1[:heap] }

      def worker(facts, names)
        figures = [size(facts[:rss]), growth(facts[:grown]), *%i[heap followed unexplained].map { size(facts[_1]) }]
        seen = "#{living?(facts[:seen_at]) ? "as of" : "last seen"} #{moment(facts[:seen_at])}"
        [tag(:td, tag(:b, "pid #{facts[:pid]}"), tag(:small, seen)),
         *names.zip(figures).map { |name, text| number(text, "data-name": name) },
         tag(:td, chart(facts[:rss_over_time]), class: "chart")]
      end

      def legend
        heap = "Objects have a stack if they were made since the worker's first request. The rest of RSS is " \
               "unexplained: what it loaded at boot, C libraries' memory, and free space."
        tag(:p, "RSS is the memory that a process has in use, and Grown is its change since the start of the chart. ",
            (heap if heaps?))
      end

      def lines
        return tag(:p, "To see which lines hold the memory, set ", tag(:code, "heap: true"), ".") unless heaps?

        headings = [tag(:th, "Line of the app"), *%w[Grown Holds].map { tag(:th, _1, class: "number") }]
        [@lines.empty? ? empty("No new object has outlived a collection yet.") : table("memory", headings, line_rows),
         tag(:p, "Holds is what the objects that a line made still take, in all running workers. Grown is its change ",
             "over the later half of each worker's readings, so a leak keeps it above zero. Old garbage counts until ",
             "Ruby collects it: ", link("collect in this worker now", address(PATH, gc: 1)), ".")]
      end

      def line_rows
        most = @lines.map { _1[:holds] }.max
        @lines.map do |row|
          [tag(:td, tag(:code, row[:line])), number(growth(row[:grown]), "data-name": "Grown"),
           number(size(row[:holds]), bar(row[:holds], most.to_f), "data-name": "Holds")]
        end
      end

      # From zero, so that a small change looks small.
      def chart(readings)
        return if readings.size < 2

        times, sizes = readings.transpose
        about = "RSS, up to #{size(sizes.max)}, from #{moment(times.first)} to #{moment(times.last)}"
        points = [[0, 0], *along(times, CHART[:width], times.first).zip(along(sizes, CHART[:height], 0)).uniq,
                  [CHART[:width], 0]].map { |across, up| "#{across},#{CHART[:height] - up}" }
        tag(:svg, tag(:title, about), tag(:polygon, points: points.join(" ")), role: "img", **CHART)
      end

      def along(values, pixels, least)
        span = (values.max - least).nonzero? || 1
        values.map { (pixels * (_1 - least) / span).round }
      end
    end
  end
end

# frozen_string_literal: true

require_relative "captures_page"
require_relative "endpoints_page"
require_relative "memory_page"
require_relative "missing_page"
require_relative "pprof_routes"
require_relative "problems_page"
require_relative "replies"
require_relative "running_page"

module StackprofRs
  module Dashboard
    # The routes under `mount_at`.
    class Routes
      PAGES = { "" => CapturesPage, "/problems" => ProblemsPage, "/endpoints" => EndpointsPage,
                "/memory" => MemoryPage, "/running" => RunningPage }.freeze
      READS = %w[GET HEAD].freeze
      HEADERS = {
        "cache-control" => "no-store", "x-content-type-options" => "nosniff", "referrer-policy" => "no-referrer",
        "content-security-policy" => "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; " \
                                     "img-src data:; frame-ancestors 'none'"
      }.then { |all| ::Rack.release.to_i >= 3 ? all : all.transform_keys { _1.gsub(/\b\w/, &:upcase) } }.freeze
      # Another worker may still be writing a capture whose address was just handed out.
      TIME_TO_WRITE = 3

      def initialize(tracker, access)
        @tracker = tracker
        @access = access
        @mount_at = tracker.settings.mount_at
      end

      def serves?(env)
        path = env["PATH_INFO"]
        path&.start_with?(@mount_at) && [nil, "/"].include?(path[@mount_at.size])
      end

      def call(env)
        status, type, body, more = answer(env)
        headers = { **HEADERS, ::Rack::CONTENT_TYPE => type, ::Rack::CONTENT_LENGTH => body.bytesize.to_s, **more.to_h }
        [status, headers, env["REQUEST_METHOD"] == "HEAD" ? [] : [body]]
      end

      private

      def archive = @tracker.archive

      def answer(env)
        return Replies.text(403, @access.refusal(env)) unless @access.allows?(env)
        return Replies.text(405, "Use GET.\n", { "allow" => "GET, HEAD" }) unless READS.include?(env["REQUEST_METHOD"])

        archive.flush
        path = env["PATH_INFO"].b.delete_prefix(@mount_at.b).chomp("/")
        visit = ["#{env["SCRIPT_NAME"]}#{@mount_at}", query_of(env)]
        route(path, *visit) || page(MissingPage, *visit, 404)
      rescue Error, SystemCallError => e
        Log.exception("the dashboard failed", e)
        Replies.text(500, "The profiler failed: #{e.class}. Its log has more.\n")
      end

      def query_of(env)
        ::Rack::Utils.parse_query(env["QUERY_STRING"].to_s).transform_values { |value| Array(value).last }
      rescue ArgumentError, RangeError
        {}
      end

      def route(path, base, query)
        case path
        when *PAGES.keys then page(PAGES[path], base, query)
        when %r{\A/endpoints/profile(\.pb\.gz)?\z} then endpoint(query["name"].to_s, Regexp.last_match(1), base)
        when %r{\A/captures/([^/]+?)(\.pb\.gz)?\z} then capture(*Regexp.last_match.captures, base, query)
        when %r{\A/pprof/(profile|allocs|heap)\z} then scrape(Regexp.last_match(1), query)
        end
      end

      def page(kind, base, query, status = 200)
        page = kind.new(@tracker, base, query)
        query["format"] == "json" ? Replies.json(page.facts, status) : Replies.html(page.html, status)
      end

      def viewer(profile, title, back) = Replies.html(profile.send(:to_dashboard_page, title, back))

      def endpoint(name, raw, base)
        profile = archive.windows.profile(name) or return
        raw ? Replies.pprof(profile.to_pprof, name, "samples") : viewer(profile, name, "#{base}/endpoints")
      end

      def capture(id, raw, base, query)
        file = archive.captures.file(id) or return
        sleep 0.02 while !File.exist?(file) && just_made?(id)
        profile = archive.captures.read(id) or return
        name = profile.metadata[:name]
        return Replies.pprof(profile.to_pprof, name, id[/\w+/]) if raw

        query["format"] == "json" ? capture_facts(id, Capture.new(profile)) : viewer(profile, name, "#{base}/")
      end

      def just_made?(id) = id.between?(*[Clock.time - TIME_TO_WRITE, Clock.time].map { Folder.stamp(_1) })

      def capture_facts(id, capture)
        summary = archive.captures.summary(id) or return
        Replies.json({ **summary, breakdown: capture.breakdown, preempted: capture.preempted,
                                  queries: capture.queries.map(&:to_h), metadata: capture.profile.metadata })
      end

      def scrape(name, query)
        answer = PprofRoutes.new(@tracker).answer(name, query)
        answer.is_a?(Profile) ? Replies.pprof(answer.to_pprof, name) : Replies.text(answer.first, "#{answer.last}\n")
      end
    end
  end
  private_constant :Dashboard
end

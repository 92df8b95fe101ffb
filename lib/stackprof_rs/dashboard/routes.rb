# frozen_string_literal: true

require_relative "captures_page"
require_relative "endpoints_page"
require_relative "pprof_routes"

module StackprofRs
  module Dashboard
    # The routes under `mount_at`.
    class Routes
      HTML = "text/html; charset=utf-8"
      TEXT = "text/plain; charset=utf-8"
      PPROF = "application/octet-stream"
      HEADERS = {
        "cache-control" => "no-store", "x-content-type-options" => "nosniff", "referrer-policy" => "no-referrer",
        "content-security-policy" => "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; " \
                                     "img-src data:; frame-ancestors 'none'"
      }.then { |all| ::Rack.release.to_i >= 3 ? all : all.transform_keys { _1.gsub(/\b\w/, &:upcase) } }.freeze
      NOT_FOUND = "There is no such page. A capture may have made way for newer ones.\n"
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
        return [403, TEXT, @access.refusal(env)] unless @access.allows?(env)
        return [405, TEXT, "Use GET.\n", { "allow" => "GET, HEAD" }] unless %w[GET HEAD].include?(env["REQUEST_METHOD"])

        archive.flush
        path = env["PATH_INFO"].b.delete_prefix(@mount_at.b).chomp("/")
        route(path, query_of(env), "#{env["SCRIPT_NAME"]}#{@mount_at}") || [404, TEXT, NOT_FOUND]
      rescue Error, SystemCallError => e
        Log.exception("the dashboard failed", e)
        [500, TEXT, "The profiler failed: #{e.class}. Its log has more.\n"]
      end

      def query_of(env)
        ::Rack::Utils.parse_query(env["QUERY_STRING"].to_s).transform_values { |value| Array(value).last }
      rescue ArgumentError, RangeError
        {}
      end

      def route(path, query, base)
        case path
        when "" then [200, HTML, CapturesPage.new(base, archive.captures.summaries, @tracker.settings).html]
        when "/endpoints" then [200, HTML, EndpointsPage.new(base, archive.windows, query["sort"]).html]
        when %r{\A/endpoints/profile(\.pb\.gz)?\z} then endpoint(query["name"], Regexp.last_match(1))
        when %r{\A/captures/([^/]+?)(\.pb\.gz)?\z} then capture(*Regexp.last_match.captures)
        when %r{\A/pprof/(profile|allocs|heap)\z} then scrape(Regexp.last_match(1), query)
        end
      end

      def show(profile, title, raw) = raw ? [200, PPROF, profile.to_pprof] : [200, HTML, profile.to_html(title:)]

      def endpoint(name, raw) = archive.windows.profile(name)&.then { |profile| show(profile, name, raw) }

      def capture(id, raw)
        file = archive.captures.file(id) or return
        sleep 0.02 while !File.exist?(file) && just_made?(id)
        archive.captures.read(id)&.then { |profile| show(profile, profile.metadata[:name], raw) }
      end

      def just_made?(id) = id.between?(*[Clock.time - TIME_TO_WRITE, Clock.time].map { Folder.stamp(_1) })

      def scrape(name, query)
        answer = PprofRoutes.new(@tracker).answer(name, query)
        answer.is_a?(Profile) ? show(answer, nil, true) : [answer.first, TEXT, "#{answer.last}\n"]
      end
    end
  end
  private_constant :Dashboard
end

# frozen_string_literal: true

require "net/http"
require "timeout"
require "uri"

module StackprofRs
  module Export
    # Pushes windows to Pyroscope's /ingest. No message of its own holds a header's value or the URL's secrets.
    class Pyroscope
      LONGEST_REQUEST = 20
      # The server refuses what is over an hour old.
      OLDEST = 55 * 60
      TRY_AGAIN = [408, 429, *500..599].freeze
      # A 422 is for a bad profile, but also for an outage behind the server's front. Only its text tells which.
      OUTAGE = /unavailable|pushing IngestInput/
      BAD_PROFILE = "invalid_argument"
      LONGEST_REPLY = 200
      MOST_LABELS = 16
      SET_BY_SERVER = %w[service_name pyroscope_spy].freeze

      def initialize(settings)
        @url = parse(settings.url)
        @name = series_name(settings.service, settings.labels)
        @taken = settings.labels.keys + SET_BY_SERVER
        @headers = { "content-type" => "application/octet-stream", "user-agent" => "stackprof_rs/#{VERSION}",
                     "x-scope-orgid" => settings.tenant, "authorization" => basic_auth, **settings.headers }.compact
        @secrets = secrets(settings)
        @ca_file = settings.ca_file && File.absolute_path(settings.ca_file)
      end

      def check
        raise ArgumentError, "ca_file must be a readable file, not #{@ca_file}" if @ca_file && !File.readable?(@ca_file)

        # Now, and not on our thread while the app forks.
        require "openssl" if @url.scheme == "https"
      end

      def parts(window) = Native.window_as_series(window.pprof, @taken)

      def too_old?(window) = Clock.time - window.start > OLDEST

      def deliver(window, pprof)
        response, reply = post(window, pprof)
        status = response.code.to_i
        return if status.between?(200, 299)
        raise Error, "it answered #{status} #{without_secrets(reply)}".strip unless passing?(status, reply)

        raise Unavailable.new("it answered #{status}", Integer(response["retry-after"], 10, exception: false))
      end

      def to_s = "#{@url.scheme}://#{@url.host}:#{@url.port}"

      def inspect = "#<#{self.class} #{self}>"

      private

      def passing?(status, reply)
        status == 422 ? OUTAGE.match?(reply) && !reply.include?(BAD_PROFILE) : TRY_AGAIN.include?(status)
      end

      def parse(text)
        url = URI.parse(text)
        url.host.to_s.empty? ? raise(URI::InvalidURIError) : url
      rescue URI::Error
        raise ArgumentError, "to must be a URL such as https://user:password@host:4040, with any @ : / # ? or space " \
                             "in the password percent-encoded", cause: nil
      end

      # The server's parser has no way to escape a character.
      def series_name(service, labels)
        raise ArgumentError, "labels must be #{MOST_LABELS} at most for Pyroscope" if labels.size > MOST_LABELS

        pairs = labels.map { |name, value| "#{name}=#{value.scrub.tr(",{}", "_").byteslice(0, 2048).scrub("")}" }
        "#{service}{#{pairs.join(",")}}"
      end

      def credentials = [@url.user, @url.password].map { URI.decode_www_form_component(_1.to_s.gsub("+", "%2B")) }

      def basic_auth = @url.user && "Basic #{[credentials.join(":")].pack("m0")}"

      def secrets(settings)
        values = [*credentials, basic_auth, settings.tenant, *settings.headers.values, *@url.query&.split(/[&=]/)]
        values.compact.flat_map { |value| value.b.split }.sort_by { |word| -word.size }
      end

      # A proxy's error page may quote the request.
      def without_secrets(text)
        text.b.gsub(Regexp.union(@secrets), "[hidden]").gsub(/[^ -~]+/, " ")[0, LONGEST_REPLY].force_encoding("UTF-8")
      end

      def target(window)
        query = URI.encode_www_form(name: @name, from: window.start.to_i, until: window.finish.to_r.ceil,
                                    format: "pprof", spyName: "stackprof_rs")
        "#{@url.path.chomp("/").delete_suffix("/ingest")}/ingest?#{[*@url.query, query].join("&")}"
      end

      # The time limit is on the whole, since a server can send a byte at a time.
      def post(window, pprof)
        request = Net::HTTP::Post.new(target(window), @headers)
        request.body = pprof
        Timeout.timeout(LONGEST_REQUEST) do
          connection.start { |http| http.request(request) { |response| return [response, start_of(response)] } }
        end
      rescue StandardError => e
        raise Unavailable, "#{e.class}: #{e.is_a?(SystemCallError) ? Output.cause(e) : without_secrets(e.message)}"
      end

      def connection
        Net::HTTP.new(@url.hostname, @url.port).tap do |http|
          http.use_ssl = @url.scheme == "https"
          http.verify_mode = OpenSSL::SSL::VERIFY_PEER if http.use_ssl?
          http.ca_file = @ca_file
          http.open_timeout = nil
        end
      end

      # The rest may have no end.
      def start_of(response)
        reply = "".b
        response.read_body { |chunk| break if (reply << chunk.b).size > 1 << 14 }
        reply
      end
    end
  end
end

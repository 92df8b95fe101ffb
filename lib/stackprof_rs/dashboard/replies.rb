# frozen_string_literal: true

module StackprofRs
  module Dashboard
    # The kinds of answer, each as a status, a content type, a body and perhaps more headers.
    module Replies
      JSON_VERSION = 1
      LONGEST_NAME = 100
      DISPOSITION = ::Rack.release.to_i >= 3 ? "content-disposition" : "Content-Disposition"

      class << self
        def text(status, body, headers = nil) = [status, "text/plain; charset=utf-8", body, headers]

        def html(body, status = 200) = [status, "text/html; charset=utf-8", body]

        def json(facts, status = 200)
          [status, "application/json", Native.json(Metadata.plain(dated({ version: JSON_VERSION, **facts })))]
        end

        # The browser saves it under the words of `name`.
        def pprof(bytes, *name)
          stem = name.map { |part| part.to_s.b.scan(/\w+/).join("-")[0, LONGEST_NAME] }.reject(&:empty?).join("-")
          [200, "application/octet-stream", bytes, { DISPOSITION => %(attachment; filename="#{stem}.pb.gz") }]
        end

        private

        def dated(value)
          case value
          when Hash then value.transform_values { dated(_1) }
          when Array then value.map { dated(_1) }
          when Time then value.getutc.strftime("%FT%T.%LZ")
          else value
          end
        end
      end
    end
  end
end

# frozen_string_literal: true

module StackprofRs
  # Which format a file name or a `format:` means.
  module Formats
    # The Profile method that writes each format.
    WRITERS = { pprof: :to_pprof, html: :to_html, text: :to_s }.freeze
    # Longest first. Some have no writer yet, and must not get pprof under their name.
    EXTENSIONS = {
      ".firefox.json.gz" => :firefox, ".firefox.json" => :firefox, ".folded" => :folded, ".pb.gz" => :pprof,
      ".pprof" => :pprof, ".dump" => :stackprof, ".html" => :html, ".json" => :tef, ".dat" => :trace_dat,
      ".txt" => :text
    }.freeze

    class << self
      def extension(path) = EXTENSIONS.each_key.find { |known| path.b.downcase.end_with?(known) }

      def writer(format, path)
        format ||= EXTENSIONS.fetch(path && extension(path), :pprof)
        format = format.to_sym if format.is_a?(String)
        WRITERS.fetch(format) do
          unless EXTENSIONS.value?(format)
            raise ArgumentError, "format must be #{WRITERS.keys.map(&:inspect).join(" or ")}, not #{format.inspect}"
          end

          raise UnsupportedError, "this release cannot write the #{format} format; use .pb.gz or .txt"
        end
      end
    end
  end
  private_constant :Formats
end

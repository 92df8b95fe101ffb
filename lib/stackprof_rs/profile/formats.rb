# frozen_string_literal: true

module StackprofRs
  # Which format a file name or a `format:` means.
  module Formats
    # The Profile method that writes each format.
    WRITERS = {
      pprof: :to_pprof, html: :to_html, folded: :to_folded, text: :to_s, markdown: :to_markdown, tef: :to_tef,
      firefox: :to_firefox, trace_dat: :to_trace_dat, stackprof: :to_stackprof
    }.freeze
    # Longest first.
    EXTENSIONS = {
      ".firefox.json.gz" => :firefox, ".firefox.json" => :firefox, ".folded" => :folded, ".pb.gz" => :pprof,
      ".pprof" => :pprof, ".dump" => :stackprof, ".html" => :html, ".json" => :tef, ".dat" => :trace_dat,
      ".txt" => :text, ".md" => :markdown
    }.freeze

    class << self
      def extension(path) = EXTENSIONS.each_key.find { |known| path.b.downcase.end_with?(known) }

      def writable_extensions = EXTENSIONS.keys

      # Whether `Profile.read` gives back the metrics that `write` puts under that name.
      def readable?(path) = %i[to_pprof to_folded to_stackprof].include?(writer(nil, path))

      def writer(format, path)
        format ||= EXTENSIONS.fetch(path && extension(path), :pprof)
        format = format.to_sym if format.is_a?(String)
        WRITERS.fetch(format) do
          raise ArgumentError, "format must be one of #{WRITERS.keys.join(", ")}, not #{format.inspect}"
        end
      end

      # The writer's keywords: those given, and what the name implies.
      def options(writer, path, given)
        if writer == :to_pprof && given.any?
          raise ArgumentError, "the pprof format holds the whole profile, and takes no #{given.keys.first} option"
        end

        writer == :to_firefox && path.to_s.b.downcase.end_with?(".gz") ? { gzip: true, **given } : given
      end
    end
  end
  private_constant :Formats
end

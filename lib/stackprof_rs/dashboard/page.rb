# frozen_string_literal: true

module StackprofRs
  module Dashboard
    # What the dashboard's pages share. A subclass has TITLE and `content`.
    class Page
      STYLE = File.read(File.join(__dir__, "page.css"), encoding: Encoding::UTF_8).freeze
      TABS = { "Slow requests" => "/", "Endpoints" => "/endpoints" }.freeze

      # Text that is already HTML. Any other is escaped.
      Markup = Struct.new(:html)

      def initialize(base)
        @base = base
      end

      def html
        title = self.class::TITLE
        tabs = TABS.map { |name, path| link(name, path, "aria-current": ("page" if name == title)) }
        <<~HTML
          <!doctype html>
          <html lang="en">
          <meta charset="utf-8">
          <meta name="viewport" content="width=device-width, initial-scale=1">
          <link rel="icon" href="data:,">
          <title>#{title} · stackprof_rs</title>
          <style>#{STYLE}</style>
          #{tag(:nav, tag(:strong, "stackprof_rs"), tabs).html}
          #{tag(:main, content).html}
        HTML
      end

      private

      def escape(text) = ::Rack::Utils.escape_html(Text.scrubbed(text))

      def tag(name, *children, **attributes)
        opening = attributes.compact.map { |attribute, value| %( #{attribute}="#{escape(value)}") }.join
        inside = children.flatten.compact.map { |child| child.is_a?(Markup) ? child.html : escape(child) }
        Markup.new("<#{name}#{opening}>#{inside.join}</#{name}>")
      end

      def link(text, path, **attributes) = tag(:a, text, href: "#{@base}#{path}", **attributes)

      def table(headings, rows) = tag(:table, tag(:thead, tag(:tr, headings)), tag(:tbody, rows.map { tag(:tr, _1) }))

      def number(*children, **attributes) = tag(:td, *children, class: "number", **attributes)

      def time(seconds)
        return "–" unless seconds
        return seconds.zero? ? "0" : "<0.1 ms" if seconds < 0.0001
        return format("%.2f s", seconds) if seconds >= 1

        format(seconds >= 0.1 ? "%.0f ms" : "%.1f ms", seconds * 1000)
      end

      def moment(time) = time.getutc.strftime("%F %T UTC")
    end
  end
end

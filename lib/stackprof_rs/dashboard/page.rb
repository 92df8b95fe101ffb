# frozen_string_literal: true

require_relative "markup"
require_relative "notices"
require_relative "paging"
require_relative "wording"

module StackprofRs
  module Dashboard
    # What the dashboard's pages share. A subclass has TITLE, PATH, `content` for people and `facts` for programs.
    class Page
      include Markup
      include Wording

      STYLE = File.read(File.join(__dir__, "page.css"), encoding: Encoding::UTF_8).freeze
      TABS = { "Slow requests" => "/", "Problems" => "/problems", "Endpoints" => "/endpoints",
               "Memory" => "/memory", "Running" => "/running" }.freeze

      # `base` is the dashboard's own address, and `query` has the parameters of this page's.
      def initialize(tracker, base, query)
        @tracker = tracker
        @base = base
        @query = query.reject { |_, value| value.to_s.empty? }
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

      def address(path, **query) = query.compact.empty? ? path : "#{path}?#{::Rack::Utils.build_query(query.compact)}"

      def link(text, path, **attributes) = tag(:a, text, href: "#{@base}#{path}", **attributes)

      # This page's address with some parameters changed. Any change but the page's own starts at the first page.
      def changed(**changes)
        kept = %i[endpoint kind q sort].to_h { |name| [name, @query[name.to_s]] }
        address(self.class::PATH, **kept, **changes)
      end

      def table(name, headings, rows)
        tag(:table, tag(:thead, tag(:tr, headings)), tag(:tbody, rows.map { tag(:tr, _1) }), class: name)
      end

      def sorting(title, order, chosen, **attributes)
        tag(:th, link(title, changed(sort: order)), "aria-sort": ("descending" if order == chosen), **attributes)
      end

      def number(*children, **attributes) = tag(:td, *children, class: "number", **attributes)

      def bar(part, whole) = tag(:span, class: "bar", style: "width: #{whole.zero? ? 0 : (100 * part / whole).round}%")

      def empty(*children) = tag(:p, children, class: "empty")

      def warnings(notices) = notices.to_a.map { |text| tag(:p, text, class: "notice", role: "note") }

      def pager(paging)
        return if paging.last == 1

        step = ->(text, page) { link(text, changed(page:), class: "button") if page.between?(1, paging.last) }
        shown = "#{count(paging.skipped + 1)} to #{count(paging.skipped + paging.rows.size)} of #{count(paging.total)}"
        tag(:footer, step.call("Previous", paging.number - 1), tag(:span, shown), step.call("Next", paging.number + 1))
      end
    end
  end
end

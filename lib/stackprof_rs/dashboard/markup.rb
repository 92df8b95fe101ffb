# frozen_string_literal: true

module StackprofRs
  module Dashboard
    # Builds HTML. Whatever did not come from `tag` is text, and is escaped.
    module Markup
      Element = Struct.new(:html)
      VOID = %i[input].freeze

      private

      def escape(text) = ::Rack::Utils.escape_html(Text.scrubbed(text))

      def tag(name, *children, **attributes)
        opening = attributes.compact.map { |attribute, value| %( #{attribute}="#{escape(value)}") }.join
        inside = children.flatten.compact.map { |child| child.is_a?(Element) ? child.html : escape(child) }
        Element.new("<#{name}#{opening}>#{inside.join}#{"</#{name}>" unless VOID.include?(name)}")
      end
    end
  end
end

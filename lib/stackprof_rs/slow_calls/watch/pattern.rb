# frozen_string_literal: true

require_relative "code"

module StackprofRs
  class Watch
    # `Class#method` or `Class.method`, where `*` stands for any text.
    class Pattern
      CONSTANT = /[[:upper:]*][[:word:]*]*/
      FORM = /\A(?:::)?(?<owner>#{CONSTANT}(?:::#{CONSTANT})*)(?<kind>[#.])(?<name>[^\s#.]+)\z/
      # C methods that read or write their caller's frame, which would be the wrapper's, or that wrappers use.
      UNWRAPPABLE = %i[__callee__ __dir__ __method__ autoload autoload? bind_call binding block_given? caller
                       caller_locations class_eval eval gets grep grep_v instance_eval lambda local_variables
                       module_eval module_function nesting private proc protected public readline refine
                       require_relative ruby2_keywords_hash? send using].freeze
      # Ruby warns whenever one of these is defined or removed.
      RESERVED = %i[__id__ __send__ object_id].freeze
      SETTERS_OF_LAST_MATCH = [String, Symbol, Regexp, Regexp.singleton_class].freeze

      attr_accessor :matched

      def initialize(text)
        parts = FORM.match(text) if text.is_a?(String) && text.valid_encoding?
        unless parts
          raise ArgumentError, %(a pattern must be like "Class#method" or "Class.method_*", not #{text.inspect})
        end

        @text = -text
        @owner, @kind, @name = parts.values_at(:owner, :kind, :name)
        @owner_form, @name_form = [@owner, @name].map { /\A#{Regexp.escape(_1).gsub(/(\\\*)+/, ".*")}\z/ }
        @matched = @reported = false
      end

      def to_s = @text

      def names?(owner) = @owner == owner

      def owner?(owner) = @owner_form.match?(owner)

      def prefix?(prefix) = prefix.end_with?(@kind) && owner?(prefix.chop)

      def name?(name) = @name_form.match?(name)

      # Whether it matches a method whose prefix it matches.
      def method?(name, method, inherited:)
        return false if !name?(name) || RESERVED.include?(name) || (inherited && !inherits?(method))

        !Code.core?(method) || (one_owner? && harmless?(name, method))
      end

      # Whether it matches inherited methods too.
      def inheriting? = one_owner? && @name != "*"

      # The log has a better reason than its spelling.
      def explained = @reported = true

      def report_if_unmatched
        return if matched || @reported

        @reported = true
        Log.error("no method has matched the pattern #{@text}; check its spelling, and use # for an instance " \
                  "method and . for a class method")
      end

      private

      def one_owner? = !@owner.include?("*")

      def inherits?(method) = inheriting? && !Object.singleton_class.ancestors.include?(method.owner)

      def harmless?(name, method) = !UNWRAPPABLE.include?(name) && !SETTERS_OF_LAST_MATCH.include?(method.owner)
    end
    private_constant :Pattern
  end
end

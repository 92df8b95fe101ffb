# frozen_string_literal: true

require_relative "code"

module StackprofRs
  class Watch
    # Source code that takes the same arguments as a method, and passes on exactly those that it was given.
    class Signature
      # The default of each optional parameter. The original computes the real one.
      OMITTED = Object.new.freeze
      NO_KEYWORDS = {}.freeze
      POSITIONAL = %i[req opt rest].freeze
      FORWARDING = [%i[rest *], %i[keyrest **], %i[block &]].freeze
      FORMS = { req: "%s", opt: "%s = Signature::OMITTED", rest: "*%s", keyreq: "%s:", key: "%s: Signature::OMITTED",
                keyrest: "**%s", block: "&%s" }.freeze

      def initialize(method)
        @code = RubyVM::InstructionSequence.of(method)
        given = method.parameters
        @flagged = flagged?(given)
        @passes_flag = @flagged && !@code
        @refuses_keywords = given.assoc(:nokey)
        given = given.reject { |kind, _| kind == :nokey || (kind == :keyrest && @flagged) }
        @parameters = named(!given.assoc(:block) && Code.takes_block?(method) ? [*given, [:block]] : given)
      end

      # Whether keywords are among the rest, in a Hash that `ruby2_keywords` has flagged.
      def ruby2_keywords? = @flagged

      def declaration
        forms = @parameters.map { |kind, name| format(FORMS.fetch(kind), name) }
        (@refuses_keywords ? forms.insert(-1 - names(:block).size, "**nil") : forms).join(", ")
      end

      # Statements that must run before any of `call`.
      def preparation = [*(gather_arguments if splat?), *(gather_keywords if splat? || keywords?)].join("\n")

      # Yields an argument list, and the block gives the source of a call with it. No list calls a method.
      def call
        arguments = splat? ? ["*__watch_arguments"] : names(:req)
        block = names(:block).map { "&#{_1}" }
        plain, with_keywords = [[], ["**__watch_keywords"]].map { yield [*arguments, *_1, *block].join(", ") }
        needs_keywords.empty? ? plain : "(#{needs_keywords.join(" || ")} ? #{with_keywords} : #{plain})"
      end

      private

      # A splat turns a flagged Hash at its end into keywords, unless keywords follow. YJIT is faster without them.
      def needs_keywords
        flagged_last = "(::Hash === __watch_arguments[-1] && ::Hash.ruby2_keywords_hash?(__watch_arguments[-1]))"
        [*("!__watch_keywords.empty?" if keywords?), *(flagged_last if splat? && !@passes_flag)]
      end

      # Only the code tells `ruby2_keywords` from `**`. A method in C may take keywords with any number of arguments.
      def flagged?(given)
        return false if !given.assoc(:rest) || given == FORWARDING
        return !given.assoc(:keyrest) && !given.assoc(:key) && !given.assoc(:keyreq) unless @code

        given.include?(%i[keyrest **]) && !@code.to_a[11].key?(:kwrest)
      end

      def named(given)
        given.each_with_index.map do |(kind, name), index|
          usable = name&.match?(/\A(?![*&]|_\d\z)/) && given.count { _1[1] == name } == 1
          [kind, usable ? name : :"__watch_#{index}"]
        end
      end

      def names(*kinds) = @parameters.filter_map { |kind, name| name if kinds.include?(kind) }

      def splat? = names(:opt, :rest).any?

      def keywords? = names(:keyreq, :key, :keyrest).any?

      def gather_arguments
        positional = @parameters.select { |kind, _| POSITIONAL.include?(kind) }
        return "__watch_arguments = #{names(:rest)[0]}" if positional.map(&:first) == [:rest]

        additions = positional.map do |kind, name|
          next "__watch_arguments.concat(#{name})" if kind == :rest

          "__watch_arguments << #{name}#{" unless Signature::OMITTED.equal?(#{name})" if kind == :opt}"
        end
        ["__watch_arguments = []", *additions]
      end

      def gather_keywords
        return "__watch_keywords = #{names(:keyrest)[0] || "Signature::NO_KEYWORDS"}" if names(:keyreq, :key).empty?

        pairs = names(:keyreq, :key).map { "#{_1}:" } + names(:keyrest).map { "**#{_1}" }
        omissions = names(:key).map do |name|
          "__watch_keywords.delete(:#{name}) if Signature::OMITTED.equal?(__watch_keywords[:#{name}])"
        end
        ["__watch_keywords = { #{pairs.join(", ")} }", *omissions]
      end
    end
    private_constant :Signature
  end
end

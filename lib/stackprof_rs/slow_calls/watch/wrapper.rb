# frozen_string_literal: true

require_relative "code"
require_relative "reflection"
require_relative "signature"

module StackprofRs
  class Watch
    # The method that stands in for a watched one, in a module of its own that holds its constants.
    #
    # It is source code, so that it has the original's parameters and YJIT compiles it, and it reaches the original with
    # a plain call, so that recursion takes no machine stack.
    class Wrapper < Module
      # Profiles leave out frames from this file, by the end of its name, and `warn(uplevel:)` does by its beginning.
      FILE = "<internal:#{__FILE__}".freeze
      # What `def` can name, and is not a name of ours.
      NAME = /\A:(?!["@$]|__stackprof_rs_)/

      # `retired` is true once the original is no longer under its hidden name. Any Ractor may read it.
      attr_accessor :retired
      attr_reader :definition

      # `hidden` is the original's new name, or nil if `super` reaches it.
      def initialize(site, hidden)
        super()
        @retired = false
        const_set(:SITE, site)
        const_set(:WRAPPER, self)
        # The wrapper of an alias tells the same original name.
        name = [(site.original.original_name if hidden), site.name].find { _1 && NAME.match?(_1.inspect) }
        write(name, Signature.new(site.original), site, hidden)
        @definition = instance_method(name)
        # Also marks it as one that may be redefined without a warning.
        @alias = instance_method(alias_method(:__stackprof_rs_alias, name))
      end

      # Whether the method has this wrapper's definition. One made of its `Method#to_proc` only has its code.
      def copy?(method) = method.hash == @definition.hash || alias?(method)

      # Ruby marks some aliases as such, and all aliases of a module's methods.
      def alias?(method) = method.hash == @alias.hash

      private

      def write(name, signature, site, hidden)
        call = hidden ? call_of(site, signature, hidden) : signature.call { "super(#{_1})" }
        use = site.uses.first
        body = site.uses.one? && !use.terms.counts ? quick_body(call, use) : general_body(call)
        statements = "#{signature.preparation}\n#{body}"
        module_eval(source(name, signature.declaration, statements, hidden && block_like?(site.original)), FILE, 1)
        ruby2_keywords(name) if signature.ruby2_keywords?
      end

      def source(name, parameters, statements, as_block)
        return "def #{name}(#{parameters})\n#{statements}\nend" unless as_block

        "define_method(:#{name}, &::Ractor.make_shareable(lambda do |#{parameters}|\n#{statements}\nend))"
      end

      # Before Ruby 3.3, a `def` and a block differ in how they take a Hash that `ruby2_keywords` has flagged.
      def block_like?(original) = RUBY_VERSION < "3.3" && Code.from_block?(original)

      def call_of(site, signature, hidden)
        unreachable = hidden_name_fails(site).join(" || ")
        signature.call { "(#{unreachable} ? SITE.original.bind_call(self, #{_1}) : #{hidden}(#{_1}))" }
      end

      # The hidden name changes `__callee__`, and a module's method can be bound to an object that lacks it, but other
      # Ractors have no other way to the original. `defined?` would call the program's `respond_to?`.
      def hidden_name_fails(site)
        return ["Native.home_ractor?"] if Code.asks_callee?(site.original)

        stranger = "(Native.home_ractor? && !Reflection.instance?(self, SITE.holder))"
        [*(stranger unless Reflection.kind?(site.holder, Class)), "WRAPPER.retired"]
      end

      # What `Watch#around` does, without the block. The outer `ensure` is for an interrupt as the inner one begins.
      def quick_body(call, use)
        leave = "Native.leave(__watch_scope, #{use.terms.id}, #{use.terms.slower_than_ns})"
        <<~RUBY
          __watch_scope = Native.free_scope(#{use.terms.id})
          return #{call} unless __watch_scope#{" && SITE.uses[0].for?(self)" if use.inherited?}
          begin
            begin
              Native.enter(__watch_scope, #{use.terms.id}, #{use.terms.slower_than_ns})
              #{call}
            ensure
              __watch_slow = #{leave}
              __watch_scope = nil
              SITE.uses[0].report(__watch_slow) if __watch_slow
            end
          ensure
            #{leave} if __watch_scope
          end
        RUBY
      end

      def general_body(call) = "Native.home_ractor? ? SITE.around(self) { #{call} } : #{call}"
    end
    private_constant :Wrapper
  end
end

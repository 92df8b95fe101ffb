# frozen_string_literal: true

require_relative "hooks"
require_relative "site"

module StackprofRs
  class Watch
    # Finds the copies that the program makes of wrappers, and turns each into the same copy of the original.
    module Copies
      class << self
        # Every definition in the program comes through here, so the slow search is only for a method behind another.
        def possible?(holder, name)
          method = Reflection.lookup(holder, name) if Site.any?
          method && (Site.hidden?(name) || Site.behind(method) || (!method.owner.equal?(holder) && find(holder, name)))
        end

        # A method of the holder's that is a wrapper from somewhere else, or from an earlier time.
        def find(holder, name)
          method = Reflection.own_method(holder, name) if Site.any?
          method if Site.behind(method)&.at?(holder, name) == false
        end

        def replace(holder, copy, **how)
          return unless copy

          Hooks.follow(holder)
          Site.behind(copy).replace_copy(holder, copy, **how)
        end

        # For a method that has just been added. Ruby tells of an alias of an inherited method before it makes it the
        # class's own, which is the only way to know it from a `define_method`. Aliasing again finishes it.
        def settle(holder, name)
          return Site.hiding(name)&.tap { Hooks.follow(holder) }&.adopt(holder) if Site.hidden?(name)
          return replace(holder, find(holder, name), aliased: false) if Reflection.defines?(holder, name)

          finish_alias(holder, name) unless Reflection.shadowed?(holder, name)
        end

        private

        def finish_alias(holder, name)
          method = Reflection.lookup(holder, name)
          return unless method && Reflection.method_names(holder).include?(name)
          return replace(holder, method, aliased: true) if Site.behind(method)

          Hooks.follow(holder)
          Tables.realias(holder, name, method.original_name, method)
        end
      end
    end
    private_constant :Copies
  end
end

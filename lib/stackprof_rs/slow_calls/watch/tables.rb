# frozen_string_literal: true

require_relative "reflection"

module StackprofRs
  class Watch
    # Changes method tables without changing a method's visibility.
    module Tables
      class << self
        # Gives a method a new body in one step, so that no other thread finds it with another visibility.
        def replace(holder, name, method) = keeping_visibility(holder, name) { define(holder, name, method, _1) }

        def define(holder, name, method, visibility)
          Reflection::QUESTIONS[:module_exec].bind_call(holder) do
            Reflection::QUESTIONS[visibility].bind_call(holder)
            Reflection::QUESTIONS[:define_method].bind_call(holder, name, method)
          end
        end

        # Makes `name` a new alias of `source`, if that stands for the method. True if so.
        def realias(holder, name, source, method)
          from = source == name ? Reflection.lineage(holder).drop(1).find { Reflection.defines?(_1, name) } : holder
          return false unless from && Reflection.lookup(from, source)&.hash == method.hash

          keeping_visibility(holder, name) do
            Reflection.ask(holder, :remove_method, name) if source == name
            Reflection.ask(holder, :alias_method, name, source)
          end
          true
        end

        def keeping_visibility(holder, name)
          visibility = Reflection.visibility(holder, name)
          yield visibility
          change_visibility(holder, name, visibility)
        end

        private

        # Ruby takes a refined method for public whatever it is, and would see nothing to do for `public :name`.
        def change_visibility(holder, name, wanted)
          return if Reflection.visibility(holder, name) == wanted

          [:private, wanted].each { Reflection.ask(holder, _1, name) }
        end
      end
    end
    private_constant :Tables
  end
end

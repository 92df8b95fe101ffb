# frozen_string_literal: true

require_relative "reflection"
require_relative "wrapper"

module StackprofRs
  class Watch
    # One method, which all of its watches share.
    #
    # The wrapper replaces the method in its own class. A prepended module would miss a later `private :name`, and
    # would make a later alias chain call itself for ever.
    class Site
      class << self
        def find(sites, name)
          return unless Reflection.defines?(sites.holder, name, inherited: true)

          original = Reflection.method_behind_prepends(sites.holder, name)
          original && new(sites, name, original)
        end
      end

      attr_reader :name, :original

      def initialize(sites, name, original)
        @sites = sites
        @name = name
        @original = original
        @inherited = !Reflection.defines?(holder, name)
        @title = "#{sites.prefix}#{name}"
        @terms = []
        @hidden = nil
      end

      def holder = @sites.holder

      def inherited? = @inherited

      # False once the program has redefined or removed the method.
      def in_place?
        Reflection.defines?(holder, name) && Wrapper.of?(name, Reflection.method_behind_prepends(holder, name))
      end

      def serve(terms)
        return if terms.map(&:id) == @terms.map(&:id)

        @terms = terms
        hide unless inherited? || @hidden
        wrapper = Wrapper.build(self, @hidden, terms)
        keeping_visibility { ask(:define_method, name, wrapper) }
      end

      def retire
        keeping_visibility { @hidden ? copy(@hidden, name) : ask(:remove_method, name) } if in_place?
        ask(:remove_method, @hidden) if @hidden && Reflection.defines?(holder, @hidden)
      end

      def report(id, call) = @terms.find { |terms| terms.id == id }&.watch&.send(:report, call, @title)

      def around(terms = @terms, &block)
        return yield if terms.empty?

        watch = terms.first.watch or return around(terms.drop(1), &block)
        watch.send(:around, @title, nil) { around(terms.drop(1), &block) }
      end

      private

      def ask(...) = Reflection.ask(holder, ...)

      def hide
        # Ruby never frees a method's name, so watching the same definition again must give the same one.
        @hidden = :"__stackprof_rs_#{[holder.__id__, name, original].hash.abs}"
        copy(name, @hidden)
        ask(:private, @hidden)
      end

      # An alias keeps the meaning of `super`, but would be of the prepended method where there is one.
      def copy(from, to)
        Reflection.shadowed?(holder, from) ? ask(:define_method, to, original) : ask(:alias_method, to, from)
      end

      def keeping_visibility
        visibility = Reflection.visibility(holder, name)
        yield
        ask(visibility, name) unless Reflection.visibility(holder, name) == visibility
      end
    end
    private_constant :Site
  end
end

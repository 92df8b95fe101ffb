# frozen_string_literal: true

require_relative "code"
require_relative "reflection"
require_relative "tables"
require_relative "wrapper"

module StackprofRs
  class Watch
    # One wrapper in one method table. When the method or its watches change, it is retired and another is made.
    #
    # The wrapper replaces the method in its own class. A prepended module would miss a later `private :name`, and
    # would make a later alias chain call itself for ever.
    class Site
      # Only its wrapper keeps a site alive, so a class that is reloaded can be collected.
      @by_code = ObjectSpace::WeakMap.new

      class << self
        attr_reader :by_code

        def any? = @by_code.size.positive?

        def active = @by_code.values.reject(&:retired?)

        # The site whose wrapper the method is, or is a copy of.
        def behind(method)
          return unless method&.source_location&.first == Wrapper::FILE

          site = @by_code[RubyVM::InstructionSequence.of(method)]
          site if site&.wrapper&.copy?(method)
        end

        # Ruby never frees a method's name, so watching a method again must give the same one.
        # The Symbols of some operators share a hash.
        def hidden_name(holder, name) = "__stackprof_rs_#{[holder.__id__, name.name].hash.abs}"

        def hidden?(name) = name.start_with?("__stackprof_rs_")

        def hiding(hidden) = active.find { _1.hidden == hidden }

        # Clears up after a wrapper that the program has redefined or removed. Yields before it changes anything.
        def forget(holder, name)
          hidden = hidden_name(holder, name)
          return unless Reflection.defines?(holder, hidden)

          yield
          active.each { |site| site.wrapper.retired = true if site.at?(holder, name) }
          Reflection.ask(holder, :remove_method, hidden)
        end
      end

      attr_reader :holder, :name, :original, :uses, :wrapper, :hidden

      # A stand-in is a new method in a class that only inherits the original.
      def initialize(holder, name, original, uses, stand_in:)
        @holder = holder
        @name = name
        @original = original
        @parameters = original.parameters
        @uses = uses
        @hidden = Site.hidden_name(holder, name).to_sym unless stand_in
        @wrapper = Wrapper.new(self, @hidden)
        Site.by_code[RubyVM::InstructionSequence.of(@wrapper.definition)] = self
      end

      def stand_in? = @hidden.nil?

      def retired? = wrapper.retired

      def at?(other_holder, other_name) = !retired? && holder.equal?(other_holder) && name == other_name

      # True once `ruby2_keywords` has reached the original through another of its names.
      def outdated? = @parameters.assoc(:rest) && original.parameters != @parameters

      def serves?(wanted) = uses.map(&:key) == wanted.map(&:key) && !outdated?

      # False if the method had to be left alone.
      def install
        return discard.then { false } unless stand_in? || hide

        # Another thread may have redefined it while the wrapper was being written. Its hook is waiting its turn.
        unchanged = stand_in? || Reflection.own_method(holder, name).hash == original.hash
        unchanged ? Tables.replace(holder, name, wrapper.definition) : discard
        true
      end

      def retire
        stand_in? ? Tables.keeping_visibility(holder, name) { ask(:remove_method, name) } : put_back
        discard
      end

      # Turns the program's copy of the wrapper into what it would be without the watch: that copy of the original.
      def replace_copy(copier, copy, aliased: subclass?(copier))
        return if adopt(copier)

        if alias?(copy, aliased)
          realias(copier, copy.name) unless retired?
        elsif !Reflection.kind?(original.owner, Class) || Reflection.descends?(copier, original.owner)
          Tables.replace(copier, copy.name, original)
        end
      end

      # `import_methods` copies both the wrapper and the original. Only that copy of the original sees the refinement.
      def adopt(copier)
        return false if stand_in? || copier.equal?(holder) || !Reflection.defines?(copier, name)

        imported = Reflection.own_method(copier, hidden) or return false
        # Its `super` would look for the hidden name.
        imported = original if Code.calls_super?(original)
        # Ruby would ignore a redefinition with the same code.
        Tables.keeping_visibility(copier, name) do |visibility|
          Tables.define(Reflection.ask(copier, :remove_method, name), name, imported, visibility)
        end
        Reflection.ask(copier, :remove_method, hidden)
      end

      def around(receiver, index = 0, &block)
        use = uses[index] or return yield
        watch = use.terms.watch
        return around(receiver, index + 1, &block) unless watch && use.for?(receiver)

        watch.send(:around, use.title, nil) { around(receiver, index + 1, &block) }
      end

      private

      def ask(...) = Reflection.ask(holder, ...)

      # The `super` of an inherited method's alias goes on from where that method is, and only an alias keeps that.
      def hide
        Tables.define(holder, @hidden, original, :private)
        return true if ask(:instance_method, @hidden) == original || !Code.calls_super?(original)
        return false if Reflection.shadowed?(holder, name)

        @alias_of_inherited = true
        ask(:private, ask(:alias_method, @hidden, name))
      end

      def discard
        wrapper.retired = true
        ask(:remove_method, @hidden) if @hidden && Reflection.defines?(holder, @hidden)
      end

      # An alias and `define_method` differ in where `super` goes on from.
      def alias?(copy, aliased)
        !stand_in? && (aliased || wrapper.alias?(copy)) && (!retired? || Code.calls_super?(original))
      end

      def subclass?(other) = Reflection.kind?(holder, Class) && Reflection.ask(other, :<, holder)

      def put_back = @alias_of_inherited ? alias_hidden(holder, name) : Tables.replace(holder, name, original)

      # An alias of the hidden name may tell that name as its original one, so the real name is tried first.
      def realias(copier, as)
        unless Reflection.ask(holder, :frozen?) || !Site.behind(Reflection.own_method(holder, name)).equal?(self)
          put_back
          done = Tables.realias(copier, as, name, Reflection.own_method(holder, name))
          Tables.replace(holder, name, wrapper.definition)
        end
        alias_hidden(copier, as) if !done && Reflection.defines?(copier, @hidden, inherited: true)
      end

      def alias_hidden(target, as)
        Tables.keeping_visibility(target, as) { Reflection.ask(target, :alias_method, as, @hidden) }
      end
    end
    private_constant :Site
  end
end

# frozen_string_literal: true

require_relative "reflection"
require_relative "tables"

module StackprofRs
  class Watch
    # Tells Definitions of what the program does to its methods and classes.
    #
    # A TracePoint would need no patch, but turning one on throws away YJIT's code, and it misses `define_method`.
    module Hooks
      NAMES = %i[method_added method_removed method_undefined singleton_method_added singleton_method_removed
                 singleton_method_undefined].freeze

      class << self
        # Ruby cannot take a prepended module out again, so these stay.
        def install
          Module.prepend(EveryModule, EveryChange)
          Module.prepend(EveryNamespace) if Module.private_method_defined?(:const_added)
          Class.prepend(EveryClass)
          hear_objects unless BasicObject.instance_method(:singleton_method_added).source_location
        end

        # The class whose hooks Ruby calls for the holder's methods.
        def listener(holder) = Reflection.ask(holder, :singleton_class?) ? holder : Reflection.singleton_of(holder)

        def overridden?(listener) = foreign_hooks(listener).any?

        # Gets in front of any hooks that the program has for the holder. It must come before each change of ours.
        def follow(holder)
          listener = listener(holder)
          hooks = foreign_hooks(listener)
          return if hooks.empty? || Reflection.ask(listener, :frozen?)

          # Prepending to a singleton class makes Ruby share it with copies of the class, so it is the last resort.
          above = Reflection.lineage(listener).drop(1)
          way = hooks.all? { |hook| above.any? { _1.equal?(hook.owner) } } ? :include : :prepend
          front = Reflection.descends?(listener, FollowedModule) ? FollowedModule.dup : FollowedModule
          Reflection.ask(listener, way, front)
        end

        private

        # Takes the place of Ruby's own hook, which does nothing, so that no object gets another ancestor.
        def hear_objects
          BasicObject.alias_method(:singleton_method_added, :singleton_method_added)
          Tables.replace(BasicObject, :singleton_method_added, EveryObject.instance_method(:singleton_method_added))
        end

        def foreign_hooks(listener)
          hooks = NAMES.filter_map { Reflection.lookup(listener, _1) }
          hooks.reject { [nil, __FILE__].include?(_1.source_location&.first) }
        end
      end

      # In front of a module's own hooks, which may not call `super`, and should not hear of wrappers.
      module FollowedModule; end

      # Hears of every module. A followed one reports by itself, after its own hooks have run.
      module EveryModule; end

      { FollowedModule => "false", EveryModule => "FollowedModule === self" }.each do |hooks, reported|
        NAMES.each do |hook|
          hooks.module_eval(<<~RUBY, __FILE__, __LINE__ + 1)
            private def #{hook}(name)  # private def method_added(name)
              return if Definitions.busy?

              super.tap { Definitions.method_changed(self, name, __method__) unless #{reported} } # ... unless false
            end
          RUBY
        end
      end

      # Hears of mixins, and lets Ruby copy, mark and freeze the original methods in place of their wrappers.
      module EveryChange
        def dup = Definitions.unwrapped(self) { super }

        def freeze = Definitions.freezing(self) { super }

        def clone(**options) = Definitions.unwrapped(self) { super }

        private

        def ruby2_keywords(*names) = Definitions.unwrapped(self, names) { super }.tap { Definitions.flagged }

        def append_features(includer) = Definitions.mixing(self, includer, singleton: false) { super }

        def prepend_features(includer) = Definitions.mixing(self, includer, singleton: false) { super }

        def extend_object(object) = Definitions.mixing(self, object, singleton: true) { super }
      end

      # No pattern names a single object, but a stub copies a wrapper to it.
      module EveryObject
        def singleton_method_added(name) # rubocop:disable Lint/MissingSuper
          Definitions.method_changed(self, name, :singleton_method_added) unless Reflection.kind?(self, Module)
        end
      end

      # From Ruby 3.2. It is how `Name = Class.new { ... }` gets its name.
      module EveryNamespace
        private

        def const_added(name) = super.tap { Definitions.named(self, name) }
      end

      # Finds the classes that define no method of their own.
      module EveryClass
        private

        def inherited(subclass) = super.tap { Definitions.appeared(subclass) }
      end
    end
    private_constant :Hooks
  end
end

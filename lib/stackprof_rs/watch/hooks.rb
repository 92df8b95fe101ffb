# frozen_string_literal: true

module StackprofRs
  class Watch
    # Tells Definitions of methods and classes that are defined while a watch runs.
    #
    # A TracePoint would need no patch, but turning one on throws away YJIT's code, and it misses `define_method`.
    module Hooks
      class << self
        # Ruby cannot take a prepended module out again, so these stay, and do nothing when no watch runs.
        def install
          Module.prepend(EveryModule)
          Module.prepend(EveryNamespace) if Module.private_method_defined?(:const_added)
          Class.prepend(EveryClass)
        end

        def overridden?(singleton) = Reflection.ask(singleton, :instance_method, :method_added).owner != EveryModule

        def follow(singleton) = Reflection.ask(singleton, :prepend, FollowedModule)
      end

      # A followed module reports by itself, after its own hooks have run.
      module EveryModule
        private

        def method_added(name)
          super.tap { Definitions.changed(self, name) unless Reflection.kind?(self, FollowedModule) }
        end

        def singleton_method_added(name)
          super.tap { Definitions.changed(self, name) unless Reflection.kind?(self, FollowedModule) }
        end

        def append_features(includer) = super.tap { Definitions.changed(includer) }

        def extend_object(object)
          super
          Definitions.changed(object) if Reflection.kind?(object, Module)
          object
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

        def inherited(subclass) = super.tap { Definitions.changed(subclass) }
      end

      # In front of a module's own hooks, which may not call `super`, and should not hear of wrappers.
      module FollowedModule
        private

        def method_added(name) = (super.then { Definitions.changed(self, name) } unless Definitions.busy?)

        def singleton_method_added(name) = (super.then { Definitions.changed(self, name) } unless Definitions.busy?)

        def method_removed(name) = (super unless Definitions.busy?)

        def singleton_method_removed(name) = (super unless Definitions.busy?)
      end
    end
    private_constant :Hooks
  end
end

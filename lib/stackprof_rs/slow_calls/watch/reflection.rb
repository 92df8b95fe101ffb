# frozen_string_literal: true

module StackprofRs
  class Watch
    # Asks modules about their methods through Module's own, because a class may well have a `name` of another kind.
    module Reflection
      QUESTIONS = %i[< <= === alias_method ancestors autoload? const_defined? const_get define_method frozen? include
                     instance_method instance_methods method_defined? module_exec name prepend private
                     private_instance_methods private_method_defined? protected protected_method_defined? public
                     remove_method singleton_class singleton_class?].to_h { [_1, Module.instance_method(_1)] }.freeze

      class << self
        def ask(holder, question, *arguments) = QUESTIONS.fetch(question).bind_call(holder, *arguments)

        def kind?(object, type) = type === object # rubocop:disable Style/CaseEquality

        # For a type of the program's, which may have its own `===`.
        def instance?(object, type) = QUESTIONS[:===].bind_call(type, object)

        def descends?(holder, ancestor) = ask(holder, :<=, ancestor) == true

        def singleton_of(object) = ask(object, :singleton_class)

        # `Class#dup` calls hooks before the copy has a superclass, when asking for a method can crash Ruby.
        def half_copied?(object) = kind?(object, Class) && !descends?(object, BasicObject)

        def of_one_object?(holder) = ask(holder, :singleton_class?) && !descends?(holder, Module)

        # Triggers no autoload.
        def loaded_constant(namespace, name)
          ask(namespace, :const_get, name) if !ask(namespace, :autoload?, name) && ask(namespace, :const_defined?, name)
        end

        def method_names(holder, inherited: false)
          ask(holder, :instance_methods, inherited) + ask(holder, :private_instance_methods, inherited)
        end

        def defines?(holder, name, inherited: false)
          ask(holder, :method_defined?, name, inherited) || ask(holder, :private_method_defined?, name, inherited)
        end

        def visibility(holder, name)
          inherited = !defines?(holder, name)
          return :private if ask(holder, :private_method_defined?, name, inherited)

          ask(holder, :protected_method_defined?, name, inherited) ? :protected : :public
        end

        # The method in the holder's own table, behind any prepended ones. `private :inherited` makes none.
        def own_method(holder, name)
          method = entry(holder, name) if defines?(holder, name)
          method unless method.nil? || reexported?(holder, method)
        end

        # The holder and what it includes and inherits.
        def lineage(holder) = ask(holder, :ancestors).drop(prepends(holder).size)

        def shadowed?(holder, name) = prepends(holder).any? { defines?(_1, name) }

        # What a call on the holder's instances would run.
        def lookup(holder, name)
          ask(holder, :instance_method, name) if defines?(holder, name, inherited: true)
        rescue NameError
          nil
        end

        def prepends(holder) = ask(holder, :ancestors).take_while { |ancestor| !ancestor.equal?(holder) }

        private

        def entry(holder, name)
          method = lookup(holder, name)
          prepends(holder).each { method = method.super_method if method&.owner.equal?(_1) }
          method if method&.owner.equal?(holder) && method.name == name
        end

        # From Ruby 3.2, such an entry passes for the holder's own, except that its `super` skips the real one.
        def reexported?(holder, method)
          above = lineage(holder).drop(1).find { defines?(_1, method.name) && own_method(_1, method.name) }
          return false unless above && (real = entry(above, method.name)).hash == method.hash

          !method.super_method&.owner.equal?(above) && !renamed_copy?(method, real)
        end

        # Its `super` looks for another name, so it skips the real one too.
        def renamed_copy?(method, real)
          RUBY_VERSION >= "3.2" && method.name != method.original_name && kind?(real.owner, Class) && method != real
        end
      end
    end
    private_constant :Reflection
  end
end

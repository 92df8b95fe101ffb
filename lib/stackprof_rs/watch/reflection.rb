# frozen_string_literal: true

module StackprofRs
  class Watch
    # Asks modules about their methods through Module's own, because a class may well have a `name` of another kind.
    module Reflection
      QUESTIONS = %i[alias_method ancestors autoload? const_defined? const_get define_method frozen? instance_method
                     instance_methods method_defined? name prepend private private_instance_methods
                     private_method_defined? protected protected_method_defined? public remove_method
                     singleton_class].to_h { |name| [name, Module.instance_method(name)] }.freeze

      class << self
        def ask(holder, question, *arguments) = QUESTIONS.fetch(question).bind_call(holder, *arguments)

        def kind?(object, type) = type === object # rubocop:disable Style/CaseEquality

        # Triggers no autoload.
        def loaded_constant(namespace, name)
          ask(namespace, :const_get, name) if !ask(namespace, :autoload?, name) && ask(namespace, :const_defined?, name)
        end

        def method_names(holder) = ask(holder, :instance_methods) + ask(holder, :private_instance_methods)

        def defines?(holder, name, inherited: false)
          ask(holder, :method_defined?, name, inherited) || ask(holder, :private_method_defined?, name, inherited)
        end

        def visibility(holder, name)
          inherited = !defines?(holder, name)
          return :private if ask(holder, :private_method_defined?, name, inherited)

          ask(holder, :protected_method_defined?, name, inherited) ? :protected : :public
        end

        # What the holder would run if nothing were prepended to it.
        def method_behind_prepends(holder, name)
          prepended = prepends(holder)
          method = ask(holder, :instance_method, name)
          method = method.super_method while method && prepended.include?(method.owner)
          method
        end

        def shadowed?(holder, name) = prepends(holder).any? { |prepended| defines?(prepended, name) }

        def prepends(holder) = ask(holder, :ancestors).take_while { |ancestor| !ancestor.equal?(holder) }

        # Written in C, or built into Ruby.
        def core?(method) = method.source_location.nil? || method.source_location.first.start_with?("<internal:")
      end
    end
    private_constant :Reflection
  end
end

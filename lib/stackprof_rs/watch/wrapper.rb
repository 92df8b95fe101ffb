# frozen_string_literal: true

module StackprofRs
  class Watch
    # Writes the method that stands in for a watched one. Profiles leave out frames from this file, by its name.
    #
    # It is source code, so that it has the original's arity and YJIT compiles it, and it reaches the original with a
    # plain call, so that recursion takes no machine stack.
    module Wrapper
      class << self
        # Gives an UnboundMethod. `hidden` is the original's new name, or nil if the method is inherited.
        def build(site, hidden, terms)
          original = site.original
          carrier = Module.new
          carrier.const_set(:SITE, site)
          parameters, arguments = hidden ? signature(original.parameters) : [%w[*rest]] * 2
          call = hidden ? call_of(original, hidden, [*arguments, "&__block"].join(", ")) : "super(*rest, &__block)"
          body = terms.one? && !terms.first.counts ? quick_body(call, terms.first) : general_body(call)
          define(carrier, site.name, parameters, body)
        end

        def of?(name, method) = method.source_location&.first == __FILE__ && method.original_name == name

        private

        def define(carrier, name, parameters, body)
          carrier.module_eval(<<~RUBY, __FILE__, __LINE__ + 1)
            def #{name}(#{[*parameters, "&__block"].join(", ")}); #{body.tr("\n", ";")} end # def work(job, &__block); ... end
          RUBY
          carrier.send(:ruby2_keywords, name) if parameters.last == "*rest"
          # Marks it as one that may be redefined without a warning.
          carrier.alias_method(name, name)
          carrier.instance_method(name)
        end

        # Optional parameters are gathered, so that the original still sees which were given.
        def signature(parameters)
          positional = required_names(parameters)
          positional << "*rest" if parameters.assoc(:opt) || parameters.assoc(:rest)
          arguments = positional + keywords(parameters)
          [parameters.assoc(:nokey) ? [*arguments, "**nil"] : arguments, arguments]
        end

        def keywords(parameters)
          given = parameters.select { |kind, _| %i[keyreq key keyrest].include?(kind) }
          # `...` and `ruby2_keywords` are reported as taking keywords, but pass them on among the rest.
          return [] if given == [%i[keyrest **]] && parameters.assoc(:rest)

          required, optional = given.partition { |kind, _| kind == :keyreq }
          required.map { |_, name| "#{name}:" } + (optional.empty? ? [] : ["**__options"])
        end

        def required_names(parameters)
          names = parameters.select { |kind, _| kind == :req }.map { |_, name| name.to_s }
          usable = names.all?(/\A(?!rest\z)[a-z]\w*\z/)
          usable ? names : Array.new(names.size) { |index| "__argument#{index}" }
        end

        # A copy of the wrapper can end up where the hidden name is not, and an alias would change `__callee__`.
        def call_of(original, hidden, arguments)
          bound = "SITE.original.bind_call(self, #{arguments})"
          return bound if RubyVM::InstructionSequence.of(original)&.disasm&.b&.include?("__callee__")

          "(defined?(#{hidden}) ? #{hidden}(#{arguments}) : #{bound})"
        end

        # What `Watch#around` does, without the block.
        def quick_body(call, terms)
          <<~RUBY
            __scope = Native.free_scope(#{terms.id}) or return #{call}
            begin
              Native.enter(__scope, #{terms.id})
              #{call}
            ensure
              __slow = Native.leave(__scope, #{terms.id}, #{terms.slower_than_ns})
              SITE.report(#{terms.id}, __slow) if __slow
            end
          RUBY
        end

        def general_body(call) = "Native.home_ractor? ? SITE.around { #{call} } : #{call}\n"
      end
    end
    private_constant :Wrapper
  end
end

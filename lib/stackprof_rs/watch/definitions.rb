# frozen_string_literal: true

require_relative "hooks"
require_relative "sites"

module StackprofRs
  class Watch
    # Follows the modules that running watches name, from their first method to their last.
    module Definitions
      BUSY = :stackprof_rs_wrapping

      @terms = [].freeze

      class << self
        def add(terms)
          patterns = terms.patterns
          return if patterns.empty?

          @terms = [*@terms, terms].freeze
          Hooks.install
          report_at_exit
          names = refresh_all(patterns)
          # Its class is here, so such a pattern is more likely wrong than early.
          patterns.each { |pattern| pattern.report_if_unmatched if names.any? { pattern.names?(_1) } }
        end

        def remove(terms)
          return if terms.patterns.empty?

          @terms = @terms.reject { |running| running.equal?(terms) }.freeze
          refresh_all(terms.patterns)
          terms.patterns.each(&:report_if_unmatched)
        end

        def busy? = Thread.current[BUSY] == true

        def changed(owner, method_name = nil)
          name = listening? && name_of(owner)
          refresh(owner, name, method_name) if name && wanted?(name)
        end

        def named(namespace, constant)
          return unless listening? && wanted?("#{name_of(namespace)}::#{constant}".delete_prefix("Object::"))

          value = Reflection.loaded_constant(namespace, constant)
          changed(value) if Reflection.kind?(value, Module)
        rescue NameError, EncodingError
          nil
        end

        private

        def listening? = Native.home_ractor? && !@terms.empty? && !busy?

        def wanted?(name) = @terms.any? { |terms| terms.patterns.any? { |pattern| pattern.owner?(name) } }

        def named?(name) = @terms.any? { |terms| terms.patterns.any? { |pattern| pattern.names?(name) } }

        def name_of(owner)
          name = Reflection.ask(owner, :name)
          name unless name.nil? || name.start_with?("StackprofRs::", "#") || name == "StackprofRs"
        end

        def report_at_exit
          @report_at_exit ||= at_exit { @terms.flat_map(&:patterns).each(&:report_if_unmatched) }
        end

        # Returns the names of the modules that match.
        def refresh_all(patterns)
          ObjectSpace.each_object(Module).to_a.filter_map do |owner|
            name = name_of(owner)
            name.tap { refresh(owner, name, nil) } if name && patterns.any? { |pattern| pattern.owner?(name) }
          end
        end

        def refresh(owner, name, method_name)
          Thread.current[BUSY] = true
          return if Reflection.ask(owner, :frozen?)

          singleton = Reflection.ask(owner, :singleton_class)
          Hooks.follow(singleton) if Hooks.overridden?(singleton) || named?(name)
          { owner => "#{name}#", singleton => "#{name}." }.each do |holder, prefix|
            Sites.of(holder, prefix).refresh(@terms, method_name) { Hooks.follow(singleton) }
          end
        rescue StandardError, ScriptError => e
          Log.exception("cannot watch the methods of #{name}", e)
        ensure
          Thread.current[BUSY] = nil
        end
      end
    end
    private_constant :Definitions
  end
end

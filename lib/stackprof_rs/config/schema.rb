# frozen_string_literal: true

require_relative "types"

module StackprofRs
  # Checks options, whether they come as keywords, environment variables or flags.
  module Config
    # The text of STACKPROF_RS_ and the name, which is empty if the variable is not set.
    def self.variable(name) = ENV.fetch("STACKPROF_RS_#{name.upcase}", "")

    # One feature's options, each with its type and its default:
    #
    #   schema = Schema.new(keep: COUNT.default(200), on_capture: CALLABLE.default(nil))
    #   schema.resolve({ keep: 5 })  # => { keep: 5, on_capture: nil }
    #   schema.from_environment      # => { keep: 9 }, with STACKPROF_RS_KEEP=9
    class Schema
      attr_reader :defaults

      def initialize(options)
        @options = options.freeze
        @defaults = options.transform_values(&:default).freeze
        freeze
      end

      def names = @options.keys

      def type(name)
        @options.fetch(name) do
          raise ArgumentError, "unknown option #{name.inspect}; the options are #{names.join(", ")}"
        end.type
      end

      # These options, for another schema to include. A keyword gives one of them a different default.
      def share(*names, **defaults)
        { **@options.slice(*names), **defaults.to_h { |name, value| [name, type(name).default(value)] } }
      end

      # Returns the value, or raises ArgumentError.
      def check(name, value) = type(name).check(name, value)

      # Every option's value. Raises ArgumentError for an unknown name or a bad value.
      def resolve(given) = defaults.merge(given.each { |name, value| check(name, value) })

      # The options that are set in the environment. They are not checked yet, because a keyword or a flag may
      # override a bad one. The block may tidy each variable's text first.
      def from_environment
        @options.filter_map do |name, option|
          next unless option.type.from_text?

          text = Config.variable(name)
          text = yield text if block_given?
          [name, option.type.parse(text)] unless text.empty?
        end.to_h
      end
    end
  end
  private_constant :Config
end

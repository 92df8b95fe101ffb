# frozen_string_literal: true

require_relative "parse"
require_relative "type"

module StackprofRs
  # The types that several features share. A type that only one feature needs is declared beside its schema.
  module Config
    BOOLEAN = Type.new("true or false", parse: Parse::BOOLEAN) { _1 in true | false }
    # For a feature that is off by default, where nil also means off.
    SWITCH = Type.new("true or false", parse: Parse::BOOLEAN) { _1 in true | false | nil }
    COUNT = Type.new("a positive Integer", parse: Parse::NUMBER) { _1.is_a?(Integer) && _1.positive? }
    SIZE = Type.new("a positive Integer, in bytes", parse: Parse::SIZE) { _1.is_a?(Integer) && _1.positive? }
    SECONDS = Type.new("seconds, 0 or more", parse: Parse::SECONDS) { Duration.ns(_1) }
    # SECONDS, in the words that suit a flag.
    TIME = Type.new("a time such as 10ms or 2s", parse: Parse::SECONDS) { Duration.ns(_1) }
    PATH = Type.new("a path", parse: Parse::TEXT) { _1.nil? || (Output.path?(_1) && !File.path(_1).empty?) }
    HASH = Type.new("a Hash") { _1.is_a?(Hash) }
    CALLABLE = Type.new("something that responds to call, or nil") { _1.nil? || _1.respond_to?(:call) }

    def self.integer(range, noun = "an Integer")
      Type.new("#{noun} from #{range.begin} to #{range.end}", parse: Parse::INTEGER) do |value|
        value.is_a?(Integer) && range.cover?(value)
      end
    end
  end
end

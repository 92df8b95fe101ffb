# frozen_string_literal: true

require_relative "duration"

module StackprofRs
  module Config
    # The parsers that types share. Each takes text, and returns nil if the text is not of its kind.
    module Parse
      BOOLEANS = { "true" => true, "1" => true, "false" => false, "0" => false }.freeze
      SIZE_SHIFTS = { "" => 0, "k" => 10, "m" => 20, "g" => 30 }.freeze

      TEXT = ->(text) { text }
      BOOLEAN = ->(text) { BOOLEANS[text] }
      INTEGER = ->(text) { Integer(text, 10, exception: false) }
      NUMBER = ->(text) { INTEGER.call(text) || Float(text, exception: false) }
      SECONDS = ->(text) { Duration.parse(text) }
      LIST = ->(text) { text.scrub.split(/[\s,]+/).reject(&:empty?) }

      # Bytes, from text such as "256MiB".
      SIZE = lambda do |text|
        match = /\A(\d+(?:\.\d+)?) ?([kmg]?)(?:i?b)?\z/i.match(text)
        (match[1].to_r * (1 << SIZE_SHIFTS.fetch(match[2].downcase))).to_i if match
      end

      # A Hash, from text such as "a=1,b=2".
      PAIRS = lambda do |text|
        pairs = text.split(",").map { |pair| pair.split("=", 2).map(&:strip) }
        pairs.to_h if pairs.all? { |pair| pair.size == 2 }
      end
    end
  end
end

# frozen_string_literal: true

module StackprofRs
  # A recording's options as text, from a flag or the environment.
  module OptionText
    BOOLEANS = { "true" => true, "1" => true, "false" => false, "0" => false }.freeze
    ALLOCATIONS = { **BOOLEANS, "exact" => :exact }.freeze
    UNITS = { "" => 0, "k" => 10, "m" => 20, "g" => 30 }.freeze

    class << self
      # Text that means nothing comes back as it is, for Options to refuse by name.
      def parse(name, text)
        case name
        when :frequency, :max_depth then number(text)
        when :threads then text.to_sym
        when :signals, :syscalls, :heap, :native, :scheduler then BOOLEANS.fetch(text, text)
        when :kernel_events then text.scrub.split(/[\s,]+/).reject(&:empty?)
        when :allocations then ALLOCATIONS.fetch(text, text)
        else size(text)
        end
      end

      private

      def number(text) = Integer(text, 10, exception: false) || Float(text, exception: false) || text

      def size(text)
        match = /\A(\d+(?:\.\d+)?) ?([kmg]?)(?:i?b)?\z/i.match(text)
        match ? (match[1].to_r * (1 << UNITS.fetch(match[2].downcase))).to_i : text
      end
    end
  end
  private_constant :OptionText
end

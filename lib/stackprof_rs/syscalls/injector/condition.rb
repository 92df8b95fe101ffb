# frozen_string_literal: true

module StackprofRs
  class Injector
    # strace's `first[..last][+[step]]`: which of a thread's matching calls a rule applies to.
    module Condition
      FORM = /\A(?<first>\d{1,18})(?:\.\.(?<last>\d{1,18}))?(?<onward>\+(?<step>\d{1,18})?)?\z/
      ENDLESS = (1 << 62) - 1

      class << self
        # First, last and step.
        def parse(condition)
          return [1, ENDLESS, 1] if condition.nil?

          first, last, step = numbers(FORM.match(condition.to_s.scrub))
          return [first, last, step] if first&.between?(1, last) && step.positive?

          raise ArgumentError, 'when must be first[..last][+[step]], counted from 1, as in "3", "2+" or "2..8+2", ' \
                               "not #{condition.inspect}"
        end

        private

        def numbers(match)
          match && [match[:first], match[:last] || (match[:onward] ? ENDLESS : match[:first]),
                    match[:step] || 1].map(&:to_i)
        end
      end
    end
    private_constant :Condition
  end
end

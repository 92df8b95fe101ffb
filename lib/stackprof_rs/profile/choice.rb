# frozen_string_literal: true

module StackprofRs
  class Profile
    # Turns what a user asks for into the exact labels, threads and functions that a profile has.
    module Choice
      class << self
        def labels(choices, native)
          raise ArgumentError, "labels must be a Hash, not #{choices.inspect}" unless choices.is_a?(Hash)

          known = choices.empty? ? {} : native.labels
          choices.map do |name, choice|
            name = text(name)
            patterns = patterns(choice)
            [name, [nil, *known[name.to_sym]].select { |value| match?(patterns, value) }]
          end
        end

        def threads(choice, native)
          patterns = patterns(choice.is_a?(Thread) ? id_of(choice) : choice).compact
          threads = native.threads
          threads.each_index.select do |index|
            id, name = threads[index]
            match?(patterns, name) || patterns.include?(id&.to_s)
          end
        end

        # What to group by, as the extension names it.
        def grouping(by)
          return by.to_s if [Symbol, String].include?(by.class) && by.match?(/\A(gem|file|line|require|label:.+)\z/)

          raise ArgumentError, "by must be gem, file, line, require or label:NAME, not #{by.inspect}"
        end

        # The names that a Regexp matches. For text: the name that is that text, or else those that hold it.
        def methods_in(names, choice)
          part = text(choice)
          return [part] if names.include?(part)

          found = choice.is_a?(Regexp) ? names.grep(choice) : names.select { |name| name.include?(part) }
          raise ArgumentError, "method must match a function in the profile, not #{choice.inspect}" if found.empty?

          found
        end

        private

        def id_of(thread)
          thread.native_thread_id || thread.name or
            raise ArgumentError, "thread has ended and has no name; give the native_thread_id that it had"
        end

        def patterns(choice)
          (choice.is_a?(Array) ? choice : [choice]).map { |one| one.nil? || one.is_a?(Regexp) ? one : text(one) }
        end

        def match?(patterns, value) = patterns.any? { |one| one.is_a?(Regexp) ? one.match?(value) : one == value }

        # As the profile keeps text: UTF-8, with \xNN for a byte that means nothing.
        def text(object) = Text.of(object).scrub { |bytes| bytes.each_byte.map { format("\\x%02X", _1) }.join }
      end
    end
    private_constant :Choice
  end
end

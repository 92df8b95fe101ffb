# frozen_string_literal: true

module StackprofRs
  module CLI
    # `--label` and `--thread`. One that matches nothing is a failure, since an empty answer could pass for a good one.
    class FilterFlags
      MOST_SUGGESTIONS = 8
      # A difference always has it.
      BASELINE_LABEL = :"pprof::base"

      # `/text/` is a regular expression.
      def self.pattern(text)
        text.match?(%r{\A/.+/\z}) ? Regexp.new(text[1..-2].force_encoding(Encoding::UTF_8)) : text
      rescue RegexpError => e
        raise ArgumentError, "bad pattern: #{e.message}"
      end

      # The name and the pattern in NAME=VALUE. `flag_takes` begins the message for anything else.
      def self.label(pair, flag_takes)
        name, value = pair.split("=", 2)
        value ? [name, pattern(value)] : raise(ArgumentError, "#{flag_takes} NAME=VALUE, not #{pair.inspect}")
      end

      def self.some(values) = [*values.first(MOST_SUGGESTIONS), *("..." if values.size > MOST_SUGGESTIONS)].join(", ")

      def initialize
        @labels = {}
        @threads = []
      end

      def define(parser)
        parser.on("-l", "--label NAME=VALUE", "Only samples with this label, such as state=blocked") do |pair|
          name, pattern = FilterFlags.label(pair, "--label takes")
          (@labels[name] ||= []) << pattern
        end
        parser.on("-t", "--thread NAME", "Only the threads with this name or id") do |name|
          @threads << FilterFlags.pattern(name)
        end
      end

      def apply(profile, file)
        return profile if @labels.empty? && @threads.empty?

        kept = profile.filter(labels: @labels, thread: (@threads if @threads.any?))
        return kept if kept.labels.except(BASELINE_LABEL).any?

        raise Error, "no sample in #{file} matches; #{offer(profile.labels)}"
      end

      private

      def offer(known)
        names = @labels.keys.map { |name| Text.scrubbed(name).to_sym }
        names << :thread_name if @threads.any?
        names.map do |name|
          known[name] ? "#{name} is one of #{some(known[name])}" : "it has no label #{name}#{others(known)}"
        end.join("; ")
      end

      def others(known) = known.empty? ? "" : ", only #{some(known.keys)}"

      def some(values) = FilterFlags.some(values)
    end
  end
end

# frozen_string_literal: true

module StackprofRs
  module CLI
    class Diff < ProfileCommand
      # One side of a comparison: which profiles are part of it, and how long they ran.
      class Side
        # `choice` is NAME=VALUE, or nil for all of the sources' profiles.
        def initialize(sources, choice, per)
          @sources = sources
          @choice = choice
          @label, @pattern = FilterFlags.label(choice, "--base and --new take") if choice
          @per = per
          @seconds = @admitted = @uncounted = 0
          @values = []
        end

        attr_reader :sources, :seconds

        def name = Text.scrubbed(@choice || File.basename(@sources.first))

        # The part of a profile that is on this side, or nil.
        def admit(profile)
          part = @choice ? chosen_part(profile) : profile
          return unless part && fit?(part)

          @admitted += 1
          @seconds += part.duration.to_f
          part
        end

        # After all of the profiles have been offered. Raises if it has none for a reason of its own.
        def check
          return if @admitted.positive? && @uncounted.zero?
          return Command.say(left_out_message) if @admitted.positive?
          raise Error, uncounted_message if @uncounted.positive?
          raise Error, "no profile has #{name}; #{offer}" unless @values.empty?
        end

        private

        def offer
          label = Text.scrubbed(@label)
          @values.any? ? "#{label} is one of #{FilterFlags.some(@values.compact)}" : "none has the label #{label}"
        end

        def chosen_part(profile)
          @values |= profile.labels.fetch(Text.scrubbed(@label).to_sym, [nil])
          part = profile.filter(labels: { @label => @pattern })
          return if part.labels.empty?
          return profile if profile.metrics.all? { part.total(_1) == profile.total(_1) }
          return part unless @per == "request"

          raise Error, "requests are counted for a whole window, and only part of one has #{name}; " \
                       "use a label of `continuous`, such as version, or add --per second or --per none"
        end

        def fit?(profile)
          if @per == "second" && !profile.duration&.positive?
            raise Error, "#{name} does not say how long it ran; use --per none"
          end

          counted = @per != "request" || profile.stats[:requests]
          @uncounted += 1 unless counted
          counted
        end

        def left_out_message = "#{@uncounted} of the profiles with #{name} have no request counts, and are left out"

        def uncounted_message
          "#{name} has no request counts. Only the windows of `continuous` and the middleware have them, and not " \
            "those of this gem's first release. Add --per second or --per none, which a change in traffic can mislead"
        end
      end
    end
  end
end

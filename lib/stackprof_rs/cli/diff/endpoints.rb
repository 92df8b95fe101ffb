# frozen_string_literal: true

module StackprofRs
  module CLI
    class Diff < ProfileCommand
      # Two profiles compared for one request, endpoint by endpoint.
      class Endpoints
        # `rows` has a Hash for each endpoint.
        attr_reader :text, :rows

        def initialize(sides, profiles, style, options)
          @metric = options.fetch(:metric, profiles.last.default_metric)
          before, after = sides.map(&:name)
          @text, @rows = profiles.last.send(:compare_endpoints, profiles.first, before:, after:, style:,
                                                                                **options.slice(:metric, :limit))
        end

        # The exit status. `allowed` is a percentage.
        def judge(allowed)
          judged = rows.select { _1[:least_growth] }
          Command.say("there is too little data to judge any endpoint, so --fail-over passes") if judged.empty?
          failed = judged.select { over?(_1, Float(allowed) / 100) }
          failed.each do |row|
            growth = format("%.1f%%", 100 * row[:growth])
            Command.say("#{@metric} for one request of #{row[:name]} grew by #{growth}, which is more than #{allowed}%")
          end
          failed.empty? ? 0 : 1
        end

        private

        # Half of the limit must be more than noise, which leaves a margin for the drift that no window shows.
        def over?(row, limit) = row[:growth] > limit && row[:least_growth] > limit / 2
      end
    end
  end
end

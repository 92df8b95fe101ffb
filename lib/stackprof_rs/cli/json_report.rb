# frozen_string_literal: true

module StackprofRs
  module CLI
    # What `report --json` and `diff --json` print.
    module JsonReport
      VERSION = 1

      class << self
        # `groups` has the samples that the rows count. `more` has what only a difference does.
        def of(profile, groups, more, options)
          metric = options.fetch(:metric, profile.default_metric)
          facts = { version: VERSION, metric:, by: options.fetch(:by, "function"), total: groups.total(metric),
                    **more, states: states(profile, metric, options.fetch(:idle, false)),
                    rows: groups.top(metric:, **options.slice(:limit)).map { |row| fields(row) },
                    findings: profile.findings.map(&:to_h), **profile.stats.slice(:lost, :notes, :rss, :heap) }
          "#{Native.json(Metadata.plain(facts))}\n"
        end

        private

        def fields(row) = { **row.to_h.slice(:name, :file, :line), self: row.self_value, total: row.total_value }

        def states(profile, metric, idle)
          return unless profile.labels.key?(:state)

          profile.send(:regrouped, "label:state", idle:).top(metric:, limit: nil).to_h { [_1.name, _1.self_value] }
        end
      end
    end
  end
end

# frozen_string_literal: true

module StackprofRs
  module Dashboard
    # The findings of many captures, grouped by kind and line.
    module Problems
      class << self
        # Most seconds first. The words are those of the capture that lost the most to it.
        def in(captures)
          cases = captures.flat_map { |capture| capture[:findings].map { |finding| [finding, capture] } }
          groups = cases.group_by { |finding, _| finding.values_at(:kind, :file, :line) }
          groups.values.map { describe(_1) }.sort_by { -_1[:seconds] }
        end

        private

        def describe(cases)
          finding, worst = cases.max_by { |own, _| own[:seconds] }
          captures = cases.map(&:last).uniq { _1[:id] }
          finding.slice(:kind, :file, :line, :summary, :remedy, :culprit).merge(
            seconds: seconds_in(cases), captures: captures.size, endpoints: endpoints_in(cases),
            last_seen_at: captures.filter_map { _1[:started_at] }.max, worst: worst.slice(:id, :name, :elapsed)
          )
        end

        def endpoints_in(cases)
          cases.group_by { _1.last[:name] }.sort_by { |_, own| -seconds_in(own) }.filter_map(&:first)
        end

        def seconds_in(cases) = cases.sum { |finding, _| finding[:seconds] }
      end
    end
  end
end

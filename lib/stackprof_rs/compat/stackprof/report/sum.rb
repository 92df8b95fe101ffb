# frozen_string_literal: true

module StackProf
  class Report
    # Adds results together. Ids differ between processes, so frames are matched by name and place.
    module Sum
      class << self
        def of(*results)
          ids = Hash.new { |known, place| known[place] = known.size + 1 }
          renumbered = results.map { |result| renumber(result, ids) }
          totals = %i[samples gc_samples missed_samples].to_h { |name| [name, results.sum { |result| result[name] }] }
          frames = renumbered.flatten(1).each_with_object({}) { |(id, frame), all| all[id] = frame_sum(all[id], frame) }
          { **results.first.slice(:version, :mode, :interval), **totals, frames: }
        end

        # Two Hashes, or nil, whose values are counts or pairs of them.
        def counts(one, other)
          one.to_h.merge(other.to_h) { |_, left, right| left.is_a?(Array) ? left.zip(right).map(&:sum) : left + right }
        end

        private

        def renumber(result, ids)
          new_ids = result[:frames].transform_values { |frame| ids[frame.values_at(:name, :file, :line)] }
          new_ids = new_ids.transform_keys(&:to_s)
          result[:frames].map { |id, frame| [new_ids[id.to_s], with_ids(frame, new_ids)] }
        end

        def with_ids(frame, new_ids)
          edges = frame[:edges]&.map { |callee, calls| { new_ids[callee.to_s] => calls } } or return frame
          { **frame, edges: {}.merge(*edges) { |_, left, right| left + right } }
        end

        def frame_sum(one, other)
          one.to_h.merge(other) do |name, left, right|
            next counts(left, right) if left.is_a?(Hash)

            %i[samples total_samples].include?(name) ? left + right : left
          end
        end
      end
    end
  end
end

# frozen_string_literal: true

require "stringio"

module StackProf
  class Report
    # The reports that need raw samples.
    # rubocop:disable Style/OptionalBooleanParameter
    module FlameGraphs
      def print_stackcollapse
        raw_stacks.each { |ids, count| puts "#{ids.map { |id| data[:frames][id][:name] }.join(";")} #{count}" }
      end

      def print_timeline_flamegraph(out = $stdout, skip_common = true) = print_flamegraph(out, skip_common, false)

      def print_alphabetical_flamegraph(out = $stdout, skip_common = true) = print_flamegraph(out, skip_common, true)

      # A script for StackProf's viewer: a box for each stretch of samples that have one frame at one depth.
      def print_flamegraph(out, skip_common, alphabetical = false)
        stacks = alphabetical ? raw_stacks.sort : raw_stacks
        boxes = Array.new(stacks.map { |ids, _| ids.size }.max.to_i) { |depth| boxes_at(depth, stacks) }.flatten
        boxes.reject! { |box| box[:width] == overall_samples } if skip_common
        out.puts "flamegraph([", boxes.map { |box| JSON.generate(box) }.join("\n,"), "])"
      end

      # This gem's viewer, which needs no network, in place of the page that loads d3.
      def print_d3_flamegraph(out = $stdout, _skip_common = true)
        raw_stacks
        dump = StringIO.new(Marshal.dump(data.except(:metadata)))
        out.print StackprofRs::Profile.read(dump).to_html(title: "stackprof (mode: #{data[:mode]})", source: false)
      end

      private

      # Ids from the root on, and a count.
      def raw_stacks
        raw = data[:raw] or raise "profile does not include raw samples (add `raw: true` to collecting StackProf.run)"
        raise StackprofRs::FormatError, "the dump is corrupt: raw has a negative number" if raw.any?(&:negative?)

        starts = Enumerator.produce(0) { |at| at + raw[at] + 2 }.take_while { |at| at < raw.size }
        starts.map { |at| [raw[at + 1, raw[at]], raw[at + 1 + raw[at]]] }
      end

      def boxes_at(depth, stacks)
        left = 0
        stacks.chunk_while { |one, other| one.first[depth] == other.first[depth] }.filter_map do |stretch|
          id = stretch.first.first[depth]
          left += (width = stretch.sum(&:last))
          frame = data[:frames][id] or next
          { x: left - width, y: depth, width:, frame_id: id, frame: frame[:name], file: frame[:file] }
        end
      end
    end
    # rubocop:enable Style/OptionalBooleanParameter
  end
end

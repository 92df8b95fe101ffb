# frozen_string_literal: true

module StackProf
  class Report
    # The call graph, for Graphviz and KCachegrind.
    module Graphs
      # The options are `limit`, `node_fraction`, and `filter`: a Regexp for the functions to start from.
      def print_graphviz(options = {}, out = $stdout)
        nodes = graph_nodes(options)
        out.puts "digraph profile {",
                 %(  Legend [shape=plaintext fontsize=24 label="Total samples: #{overall_samples}"];)
        nodes.each do |id, frame|
          out.puts dot_node(id, frame)
          frame[:edges]&.each { |callee, count| out.puts dot_edge(id, callee, count) if nodes.key?(callee) }
        end
        out.puts "}"
      end

      def print_callgrind(out = $stdout)
        out.puts "version: 1", "creator: stackprof", "desc: mode: #{modeline}", "positions: line", "events: Samples",
                 "summary: #{overall_samples}"
        frames.each_value { |frame| out.puts "", callgrind_costs(frame), callgrind_calls(frame) }
        out.puts "", "totals: #{overall_samples}"
      end

      private

      def graph_nodes(options)
        least = options[:node_fraction].to_f * overall_samples
        nodes = frames(true).select { |_, frame| frame[:total_samples] >= least }
        nodes = nodes.slice(*reached_from(options[:filter])) if options[:filter]
        nodes.first(options[:limit] || nodes.size).to_h
      end

      def reached_from(pattern)
        found = data[:frames].select { |_, frame| frame[:name].match?(pattern) }
        waiting = found.values
        while (frame = waiting.pop)
          frame[:edges]&.each_key { |id| waiting << (found[id] = data[:frames][id]) unless found.key?(id) }
        end
        frames(true).keys & found.keys
      end

      def dot_node(id, frame)
        own, total = frame.values_at(:samples, :total_samples)
        label = "#{frame[:name].gsub(/["\\]/) { "\\#{_1}" }}\\n#{own} #{share(own)}\\rof #{total} #{share(total)}\\r"
        size = 10 + (0.28 * percent(own, max_samples)).round
        %(  "#{id}" [shape=box fontsize=#{size} penwidth=#{pen_width(total)} label="#{label}"];)
      end

      def dot_edge(from, to, count)
        %(  "#{from}" -> "#{to}" [label="#{count}" weight=#{count} penwidth=#{pen_width(count)}];)
      end

      def pen_width(count) = (0.5 + (percent(count) / 50)).round(2)

      # A C function has samples but no lines.
      def callgrind_costs(frame)
        costs = frame[:lines].to_h.transform_values(&:last)
        costs[0] = frame[:samples] - costs.values.sum
        ["fl=#{frame[:file]}", "fn=#{frame[:name]}", *costs.reject { |_, own| own.zero? }.map { _1.join(" ") }]
      end

      def callgrind_calls(frame)
        frame[:edges].to_h.flat_map do |id, count|
          file, name, line = data[:frames][id].values_at(:file, :name, :line)
          ["cfl=#{file}", "cfn=#{name}", "calls=#{count} #{line || 0}", "#{frame[:line] || 0} #{count}"]
        end
      end
    end
  end
end

# frozen_string_literal: true

module StackProf
  class Report
    # The reports that people read. Their columns are StackProf's, since scripts read them too.
    # rubocop:disable Style/OptionalBooleanParameter, Metrics/ParameterLists, Style/FormatStringToken
    module Tables
      RULE = "=" * 34

      def print_text(sort_by_total = false, limit = nil, select_files = nil, reject_files = nil, select_names = nil,
                     reject_names = nil, out = $stdout)
        rows = frames(sort_by_total).values
        rows = narrow(rows, select_files, reject_files) { |frame, folder| frame[:file].start_with?(folder) }
        rows = narrow(rows, select_names, reject_names) { |frame, pattern| frame[:name].match?(pattern) }
        out.puts heading, "     TOTAL    (pct)     SAMPLES    (pct)     FRAME"
        rows.first(limit || rows.size).each do |frame|
          total, own = frame.values_at(:total_samples, :samples)
          out.puts format("%10d %8s  %10d %8s     %s", total, share(total), own, share(own), printable(frame[:name]))
        end
      end

      def print_files(sort_by_total = false, limit = nil, out = $stdout)
        rows = files.map { |file, lines| [*sums(lines), file] }.sort_by { |row| -row[sort_by_total ? 0 : 1] }
        rows.first(limit || rows.size).each do |total, own, file|
          out.puts format("%5d  (%5.1f%%) / %5d  (%5.1f%%)   %s", total, percent(total), own, percent(own),
                          printable(file))
        end
      end

      def print_file(filter, out = $stdout)
        chosen = files.select { |file, _| Regexp.union(filter).match?(file) }
        chosen.sort_by { |_, lines| -sums(lines).last }.each { |file, lines| out.puts source(file, lines, 1..) }
      end

      def print_method(name, out = $stdout)
        frames.each { |id, frame| out.puts method_report(id, frame) if frame[:name].match?(Regexp.new(name)) }
      end

      # Shows a method, and asks which of its callers or callees to show next.
      def walk_method(name)
        pattern = Regexp.union(name)
        while pattern
          print_method(pattern)
          shown = frames.select { |_, frame| frame[:name].match?(pattern) }
          choice = ask(shown.flat_map { |id, frame| (callers(id) + callees(frame)).map(&:first) }.uniq)
          pattern = choice && /\A#{Regexp.escape(choice)}\z/
        end
      end

      private

      def printable(text) = StackprofRs.const_get(:Text).printable(text)

      def share(count) = format("(%.1f%%)", percent(count))

      def sums(lines) = [0, 1].map { |column| lines.sum { |_, counts| counts[column] } }

      def narrow(rows, wanted, unwanted)
        rows.select { |row| (!wanted || wanted.any? { yield row, _1 }) && !unwanted&.any? { yield row, _1 } }
      end

      def heading
        missed, in_gc = data.values_at(:missed_samples, :gc_samples)
        [RULE, "  Mode: #{printable(modeline)}",
         format("  Samples: %d (%.2f%% miss rate)", overall_samples, percent(missed, missed + overall_samples)),
         format("  GC: %d (%.2f%%)", in_gc, percent(in_gc)), RULE]
      end

      def method_report(id, frame)
        name, file, total, own, lines = frame.values_at(:name, :file, :total_samples, :samples, :lines)
        first = frame[:line] || 1
        [printable("#{name} (#{file}:#{first})"),
         format("  samples: %5d self %s  /  %5d total %s", own, share(own), total, share(total)),
         *calls("callers", callers(id), total), *calls("callees (#{total - own} total)", callees(frame), total - own),
         "  code:", *source(file, lines.to_h, first..((lines&.keys&.max || (first + 5)) + 1))]
      end

      def callers(id)
        data[:frames].each_value.filter_map { |frame| frame.dig(:edges, id)&.then { [frame[:name], _1] } }
      end

      def callees(frame) = frame[:edges].to_h.map { |id, count| [data[:frames][id][:name], count] }

      def calls(title, rows, whole)
        rows = rows.sort_by { |_, count| -count }
        rows = rows.map { |name, count| format("   %5d  (%7.1f%%)  %s", count, percent(count, whole), printable(name)) }
        rows.empty? ? [] : ["  #{title}:", *rows]
      end

      def source(file, lines, range)
        File.foreach(file).with_index(1).filter_map do |code, number|
          format("%-34s| %5d  | %s", margin(*lines[number]), number, code) if range.cover?(number)
        end
      rescue SystemCallError
        ["        SOURCE UNAVAILABLE"]
      end

      def margin(total = nil, own = 0)
        return "" unless total

        format("%5d  %8s", total, share(total)) + (own.zero? ? "" : format(" / %5d  %7s", own, share(own)))
      end

      # Nil to leave.
      def ask(names)
        loop do
          puts "", "Select next method:"
          [*names, "exit"].each.with_index(1) { |name, number| puts format("%2d)  %s", number, printable(name)) }
          print "> "
          number = ($stdin.gets or return).to_i
          return names[number - 1] if number.between?(1, names.size + 1)
        end
      end
    end
    # rubocop:enable Style/OptionalBooleanParameter, Metrics/ParameterLists, Style/FormatStringToken
  end
end

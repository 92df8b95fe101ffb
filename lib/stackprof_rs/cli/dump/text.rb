# frozen_string_literal: true

require_relative "../../live/wording"

module StackprofRs
  module CLI
    # One process's dump, for people: the GVL's holder first, then the oldest requests, then the other threads.
    class DumpText
      Wording = Live::Wording
      # The innermost frames say what a thread is waiting for, so they are always shown.
      INNERMOST = 4
      SHORTEST_FOLD = 3
      MOST_NAMES = 4
      BOLD = "1"
      APP = "1;33"
      FAINT = "2"

      def initialize(process, all_frames:, color:)
        @process = process
        @threads = process[:threads]
        @all_frames = all_frames
        @color = color
      end

      def to_s
        heading = [paint("Process #{@process[:pid]}: #{@process[:command]}", BOLD), paint(summary)]
        [heading, *groups.map { describe(_1) }, threadless].reject(&:empty?).map { "#{_1.join("\n")}\n" }.join("\n")
      end

      private

      def paint(text, style = nil) = Text.printable(text).then { @color && style ? "\e[#{style}m#{_1}\e[0m" : _1 }

      def name_of(thread) = thread[:name] || "thread #{thread[:id]}"

      def counted(number, noun) = "#{number} #{noun}#{"s" unless number == 1}"

      def summary
        holder = @threads.find { _1[:holds_gvl] }
        "#{counted(@threads.size, "thread")}, #{@process[:requests].size} in flight. " \
          "#{holder ? "#{name_of(holder)} holds" : "No thread holds"} the GVL."
      end

      def idle?(thread) = thread[:state] == "blocked" && !thread[:holds_gvl] && !thread[:request] && thread[:frames]

      def groups
        @threads.group_by { idle?(_1) ? _1[:frames] : _1[:id] }.values.sort_by do |(thread)|
          [thread[:holds_gvl] ? 0 : 1, -thread.dig(:request, :seconds).to_f, idle?(thread) ? 1 : 0, thread[:id]]
        end
      end

      def describe(group)
        thread = group.first
        request = thread[:request]&.then { "  #{Wording.request(_1)}, for #{Wording.age(_1[:seconds])}" }
        [paint("#{subject(group)}: #{Wording.state(thread)}#{duration(group)}", BOLD), request && paint(request),
         *(thread[:frames] ? stack(thread) : [paint("    (its stack could not be read; try again)")])].compact
      end

      def subject(group)
        return "#{name_of(group.first)} (id #{group.first[:id]})" if group.one?

        names = group.map { name_of(_1) }.uniq
        "#{group.size} threads (#{names.first(MOST_NAMES).join(", ")}#{", ..." if names.size > MOST_NAMES})"
      end

      def duration(group)
        seconds = group.filter_map { _1[:seconds] }.min
        seconds ? " for #{Wording.age(seconds)}#{" or more" unless group.one?}" : ""
      end

      def stack(thread)
        frames = thread[:frames]
        always = @all_frames ? frames.size : frames.count { _1[:is_below_ruby] } + INNERMOST
        runs = frames.drop(always).chunk { _1[:origin] == "app" }
        rest = runs.flat_map { |is_app, run| is_app || run.size < SHORTEST_FOLD ? run.map { line(_1) } : folded(run) }
        cut = thread[:depth] - frames.size
        [*frames.first(always).map { line(_1) }, *rest, *(paint("    ... #{cut} outer frames", FAINT) if cut.positive?)]
      end

      def line(frame)
        return paint("  > #{Wording.frame(frame)}", APP) if frame[:origin] == "app"

        paint("    #{"[C] " if frame[:is_below_ruby]}#{Wording.frame(frame)}")
      end

      def folded(run)
        gems = run.filter_map { _1[:gem] }.uniq
        names = gems.empty? ? "Ruby" : "#{gems.first(MOST_NAMES).join(", ")}#{" and others" if gems.size > MOST_NAMES}"
        paint("    ... #{run.size} frames in #{names}", FAINT)
      end

      def threadless
        waiting = @process[:requests].reject { _1[:thread] }
        waiting.map { paint("#{Wording.request(_1)}, for #{Wording.age(_1[:seconds])}: #{Wording.state(_1)}") }
      end
    end
  end
end

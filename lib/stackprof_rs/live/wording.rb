# frozen_string_literal: true

module StackprofRs
  module Live
    # A dump's facts in words, for the commands and the dashboard.
    module Wording
      STATES = { "running" => "running Ruby", "native" => "running C code", "gc" => "collecting garbage",
                 "gvl_wait" => "waiting for the GVL", "blocked" => "blocked" }.freeze

      class << self
        def age(seconds)
          return format("%.0f ms", seconds * 1000) if seconds < 1
          return format("%.1f s", seconds) if seconds < 100

          seconds < 6000 ? format("%.0f min", seconds / 60) : format("%.1f h", seconds / 3600)
        end

        # A thread's or a request's state. A request whose fiber is waiting has no thread, and so no state.
        def state(facts)
          return "blocked in a C call that holds the GVL" if facts in { state: "blocked", holds_gvl: true }

          STATES.fetch(facts[:state], "waiting, while its thread runs other fibers")
        end

        def frame(frame)
          place = frame.values_at(:file, :line).compact.join(":")
          place.empty? ? frame[:name] : "#{place} in #{frame[:name]}"
        end

        # The app's line, and the method under it that the time is going to.
        def present_line(request)
          line, leaf = request.values_at(:line, :leaf)
          [line && frame(line), (leaf[:name] if leaf && leaf != line)].compact.join(" > ")
        end

        def request(request)
          address = request.values_at(:method, :path).compact.join(" ")
          [request[:name], ("(#{address})" unless address.empty? || address == request[:name])].compact.join(" ")
        end
      end
    end
  end
end

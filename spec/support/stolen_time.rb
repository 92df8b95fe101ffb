# frozen_string_literal: true

require "etc"

# While a hypervisor has taken a CPU, the wall clock and perf's clock run, and threads' CPU clocks do not.
module StolenTime
  MOST_SHARE = 0.05

  def self.seconds = File.foreach("/proc/stat").first.split[8].to_f / Etc.sysconf(Etc::SC_CLK_TCK)

  def start_counting_stolen_time = @stolen_time_start = [StolenTime.seconds, wall_now]

  # Called before a result is looked at, so that a skip does not depend on it.
  def skip_if_time_was_stolen
    stolen, elapsed = [StolenTime.seconds, wall_now].zip(@stolen_time_start).map { |now, start| now - start }
    return if stolen <= MOST_SHARE * elapsed

    skip "the hypervisor took #{stolen.round(2)} s of CPU in #{elapsed.round(2)} s, so the clocks disagree"
  end
end

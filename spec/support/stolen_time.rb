# frozen_string_literal: true

require "etc"

# While a hypervisor has taken a CPU, the wall clock and perf's clock run, and threads' CPU clocks do not. So the
# kernel's count of that time is the most by which those clocks can disagree.
module StolenTime
  def self.seconds = File.foreach("/proc/stat").first.split[8].to_f / Etc.sysconf(Etc::SC_CLK_TCK)

  def start_counting_stolen_time = @stolen_before = StolenTime.seconds

  # Since the example began.
  def stolen_seconds = StolenTime.seconds - @stolen_before
end

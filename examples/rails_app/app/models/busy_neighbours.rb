# frozen_string_literal: true

# Overloads one CPU, and leaves the machine's others alone.
module BusyNeighbours
  COUNT = 3

  # Runs the block on that CPU.
  def self.sharing_a_cpu
    allowed = File.read("/proc/thread-self/status")[/^Cpus_allowed_list:\s*(.*)/, 1]
    move_to(allowed[/\d+\z/])
    neighbours = Array.new(COUNT) { spawn("timeout", "3", "sh", "-c", "while :; do :; done") }
    yield
  ensure
    neighbours&.each { |pid| Process.kill("TERM", pid) && Process.detach(pid) }
    move_to(allowed)
  end

  def self.move_to(cpus) = system("taskset", "-pc", cpus, Thread.current.native_thread_id.to_s, out: File::NULL)
end

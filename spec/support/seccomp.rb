# frozen_string_literal: true

# Denies one system call to the calling thread and its children, as a container's seccomp profile would.
module Seccomp
  NUMBERS = {
    "x86_64" => { prctl: 157, ptrace: 101, perf_event_open: 298 },
    "aarch64" => { prctl: 167, ptrace: 117, perf_event_open: 241 }
  }.fetch(RUBY_PLATFORM[/\w+/])

  def self.deny(name)
    load_number = [0x20, 0, 0, 0]
    unless_equal_skip = [0x15, 0, 1, NUMBERS.fetch(name)]
    fail_it = [0x06, 0, 0, 0x50000 | Errno::EPERM::Errno]
    allow_it = [0x06, 0, 0, 0x7fff0000]
    filter = [load_number, unless_equal_skip, fail_it, allow_it].map { |step| step.pack("SCCL") }.join
    prctl(38, 1) # PR_SET_NO_NEW_PRIVS
    program = [4, filter].pack("Sx6P")
    prctl(22, 2, [program].pack("P").unpack1("J")) # PR_SET_SECCOMP
  end

  def self.prctl(option, first, second = 0)
    verbose = $VERBOSE
    $VERBOSE = nil
    syscall(NUMBERS.fetch(:prctl), option, first, second, 0, 0)
  ensure
    $VERBOSE = verbose
  end
end

# frozen_string_literal: true

module StackprofRs
  module CLI
    # Runs a command in the foreground, so that it seems to have been run by itself.
    module ChildProcess
      FORWARDED = %w[TERM HUP USR1 USR2].freeze
      # A terminal sends these to the command as well, and many programs take a second one as "stop at once".
      FROM_KEYBOARD = %w[INT QUIT].freeze
      # The ioctl TIOCGPGRP, on Linux and on macOS and the BSDs.
      GET_FOREGROUND_GROUP = RUBY_PLATFORM.include?("linux") ? 0x540F : 0x40047477
      NOT_FOUND = 127
      NOT_RUNNABLE = 126
      KILLED_BY_SIGNAL = 128

      class << self
        # Returns its exit status, as a shell would give it.
        def run(environment, command)
          pid = Process.spawn(environment, *without_shell(command))
          forward_signals(pid)
          code_of(Process.wait2(pid).last)
        rescue SystemCallError => e
          exit_unable_to_run(command, e)
        end

        def without_shell(command) = [[command.first, command.first], *command.drop(1)]

        def code_of(status) = status.exitstatus || (KILLED_BY_SIGNAL + status.termsig)

        def exit_unable_to_run(command, error)
          missing = error.is_a?(Errno::ENOENT)
          Command.say("cannot run #{command.first}: #{missing ? "command not found" : Output.cause(error)}")
          exit missing ? NOT_FOUND : NOT_RUNNABLE
        end

        # Also yields each signal's name, if there is a block.
        def forward_signals(pid)
          (FORWARDED + FROM_KEYBOARD).each do |signal|
            trap(signal) do
              yield signal if block_given?
              Process.kill(signal, pid) unless FROM_KEYBOARD.include?(signal) && in_terminal_foreground?
            rescue Errno::ESRCH
              nil
            end
          end
        end

        private

        def in_terminal_foreground?
          group = [0].pack("i")
          File.open("/dev/tty", File::RDONLY | File::NONBLOCK) { _1.ioctl(GET_FOREGROUND_GROUP, group) }
          group.unpack1("i") == Process.getpgrp
        rescue SystemCallError
          false
        end
      end
    end
  end
end

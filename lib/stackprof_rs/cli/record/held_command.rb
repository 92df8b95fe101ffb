# frozen_string_literal: true

require_relative "../child_process"

module StackprofRs
  module CLI
    class Record < Command
      # A command that has its process, but does not run until it is released. It never runs if this process dies first.
      class HeldCommand
        attr_reader :pid

        def initialize(command)
          @command = command
          gate, @gate = IO.pipe
          @errno, errno = IO.pipe
          @pid = fork { exec_when_released(gate, errno) }
          [gate, errno].each(&:close)
        rescue SystemCallError => e
          ChildProcess.exit_unable_to_run(command, e)
        end

        # The program, and the libraries that it starts with.
        def files
          name = @command.first.b
          places = name.include?("/") ? [name] : ENV.fetch("PATH", "").b.split(":").map { File.join(_1, name) }
          program = places.find { |path| File.file?(path) && File.executable?(path) }
          program ? [program, *libraries_of(File.absolute_path(program))] : []
        end

        # Yields the name of each signal that is passed on.
        def release(&)
          ChildProcess.forward_signals(pid, &)
          @gate.write("!")
          errno = @errno.read
          ChildProcess.exit_unable_to_run(@command, SystemCallError.new(nil, errno.to_i)) unless errno.empty?
        rescue Errno::EPIPE
          # The command has been killed, and its status will say so.
          nil
        end

        def ended? = !status(Process::WNOHANG).nil?

        # Waits for it.
        def exit_status = ChildProcess.code_of(status(0))

        private

        def status(flags) = @status ||= Process.wait2(pid, flags)&.last

        def exec_when_released(gate, errno)
          @gate.close
          exec(*ChildProcess.without_shell(@command)) if gate.read(1)
        rescue SystemCallError => e
          errno.write(e.errno)
        ensure
          exit!(ChildProcess::NOT_RUNNABLE)
        end

        def libraries_of(program)
          IO.popen(["ldd", program], "rb", in: File::NULL, err: File::NULL, &:read).scan(/ => (.+) \(0x\h+\)$/).flatten
        rescue SystemCallError
          []
        end
      end
    end
  end
end

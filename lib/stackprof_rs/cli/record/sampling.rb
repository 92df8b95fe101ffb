# frozen_string_literal: true

require_relative "held_command"

module StackprofRs
  module CLI
    class Record < Command
      # The time from arming the events until the target ends, a signal comes or the time is up.
      class Sampling
        STOPPING = %w[INT TERM].freeze

        def initialize(command, options)
          @command = HeldCommand.new(command) if command.any?
          options = { **options, command_pid: @command.pid, files: options[:within] && @command.files } if @command
          # There is an event for each thread and CPU. The command, forked already, keeps its own limit.
          Process.setrlimit(:NOFILE, Process.getrlimit(:NOFILE).last)
          @native = Native::Record.new(options)
          @stopped = false
          # Servers take HUP as "reload", so it stops only a recording that has no command to pass it to.
          [*STOPPING, "HUP"].each { |signal| trap(signal) { @stopped = true } } unless @command
        end

        def decoded_event = @native.decoded_event

        # Returns what Native::Record found.
        def run(duration, metadata)
          @command&.release { |signal| @stopped ||= STOPPING.include?(signal) }
          deadline = Clock.now + (duration || Float::INFINITY)
          show(@native.advance) until over? || Clock.now >= deadline
          @native.finish(metadata).tap { show(_1[:messages]) }
        end

        # Waits for a command that outlives the recording.
        def exit_status = @command ? @command.exit_status : 0

        # A terminal that has hung up must not cost the recording.
        def show(lines)
          $stderr.write(lines.map { "#{_1}\n" }.join) if lines.any?
        rescue SystemCallError
          nil
        end

        private

        def over? = @stopped || @native.ended? || @command&.ended?
      end
    end
  end
end

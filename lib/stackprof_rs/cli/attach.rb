# frozen_string_literal: true

require "shellwords"
require_relative "live_command"
require_relative "sampling_flags"

module StackprofRs
  module CLI
    # `stackprof-rs attach`
    class Attach < LiveCommand
      SUMMARY = "Profile a process that is already running"
      HELP = <<~TEXT
        Usage: stackprof-rs attach [options] PID

        Records the process until the time is up or you press Ctrl-C, and writes FILE. With --workers,
        the profiles are merged, and each sample has the label pid.

        Examples:
            stackprof-rs attach -d 10s -o now.html 4105
            stackprof-rs attach --workers --allocations 4100
      TEXT
      # In seconds, to stop and to send a large profile.
      TIME_TO_DELIVER = 60

      def initialize
        super
        @out = "profile.pb.gz"
        @flags = SamplingFlags.new
      end

      private

      def define_options(parser)
        define_duration(parser, "How long to record (until Ctrl-C, at most an hour)")
        parser.on("-o", "--out FILE", "Where to write: .pb.gz, .html, .txt and more (#{@out})") { @out = _1 }
        define_format(parser)
        define_workers(parser)
        @flags.define(parser)
      end

      def call(operands)
        check_arguments
        connections = started(chosen(operands), **order)
        profile = sum(collect(connections))
        profile = profile.filter(thread: "main") if @flags.options[:threads] == :current
        write(profile, @out, "process #{operands.first}")
        Command.say("wrote #{@out}#{advice}") unless @out == STREAM
        0
      end

      # Whether the options work is for the process to say, since it may have another Ruby.
      def check_arguments
        Options::SAMPLING.resolve(@flags.options.except(:metadata))
        raise ArgumentError, "--duration can be at most an hour" if @seconds.to_f > Live::Sitting::LONGEST_RECORDING

        check_target(@out)
        Output.check(@out) unless @out == STREAM
      end

      def order
        options = @flags.options.except(:metadata).transform_values { Array(_1).join(",") }
        { command: "record", seconds: @seconds, options:, metadata: @flags.options[:metadata] }
      end

      # A process ends its own recording when the time is up, or when it exits.
      def collect(connections)
        subject = connections.one? ? "process #{connections.first.pid}" : "#{connections.size} processes"
        begin
          Command.say("recording #{subject}#{" for #{format("%g", @seconds)} s" if @seconds}; Ctrl-C ends it")
          read_all(connections, @seconds || Live::Sitting::LONGEST_RECORDING)
        rescue SignalException
          read_all(connections.each(&:interrupt), 0)
        end
        each_that_works(connections) { profile_of(_1.receive(0), @workers ? { "pid" => _1.pid.to_s } : {}) }
      end

      # All at once, because a process does not wait for a client that is not reading.
      def read_all(connections, seconds)
        deadline = Clock.now + seconds + TIME_TO_DELIVER
        until (waiting = connections.reject(&:answered?)).empty? || Clock.now > deadline
          IO.select(waiting, nil, nil, 1)&.first&.each(&:read_what_has_come)
        end
      end

      def advice
        "; to read it: stackprof-rs view #{@out.shellescape}" if Formats.readable?(@out) && @out.valid_encoding?
      end
    end
  end
end

# frozen_string_literal: true

module StackprofRs
  # Reports the failures that must not reach the program as exceptions.
  module Log
    class << self
      attr_reader :logger

      def logger=(logger)
        raise ArgumentError, "logger must respond to #error, or be nil" unless logger.nil? || logger.respond_to?(:error)

        @logger = logger
      end

      def exception(context, error) = error("#{context}: #{error.class}: #{error.message} (#{error.backtrace&.first})")

      # For what may go wrong on every request: each kind of trouble is told once a minute.
      def seldom(context, cause = nil)
        now = Process.clock_gettime(Process::CLOCK_MONOTONIC)
        return if now < (@quiet_until ||= {}).fetch(context, now)

        @quiet_until[context] = now + 60
        cause ? exception(context, cause) : error(context)
      end

      def error(message)
        line = "stackprof_rs: #{message}"
        logger ? logger.error(line) : $stderr.write("#{line}\n")
        nil
      rescue StandardError
        nil
      end
    end
  end
  private_constant :Log
end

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

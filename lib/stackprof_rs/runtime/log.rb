# frozen_string_literal: true

module StackprofRs
  # Reports the failures that must not reach the program as exceptions.
  module Log
    # How an inspected object, quoted text, a URL, a setting or a further line begins.
    VALUE = %r{\#<|[\[\{"\n]|(?<![[:alnum:]])['`]|(?<=://)|(?<==)}
    LONGEST_GIST = 200

    class << self
      attr_reader :logger

      def logger=(logger)
        raise ArgumentError, "logger must respond to #error, or be nil" unless logger.nil? || logger.respond_to?(:error)

        @logger = logger
      end

      # Logs a StandardError that the block raises, and gives nil. One from another thread arrives after the block.
      def rescuing(context)
        Interrupts.errors_deferred do
          yield
        rescue StandardError => e
          seldom(context, e)
        end
      end

      def exception(context, error)
        place = error.backtrace&.find { |line| !line.start_with?("<internal:") }
        error("#{context}: #{error.class}: #{gist(error)} (#{place})")
      end

      # For what may go wrong on every request: each kind of trouble is told once a minute.
      def seldom(context, cause = nil)
        now = Clock.now
        return if now < (@quiet_until ||= {}).fetch(context, now)

        @quiet_until[context] = now + 60
        cause ? exception(context, cause) : error(context)
      end

      def error(message) = write(:error, message)

      # For advice. A logger need not have `warn`.
      def warning(message) = write(logger.respond_to?(:warn) ? :warn : :error, message)

      private

      def write(level, message)
        line = "stackprof_rs: #{Text.printable(message)}"
        Interrupts.errors_deferred do
          logger ? logger.public_send(level, line) : $stderr.write("#{line}\n")
        rescue StandardError
          nil
        end
        nil
      end

      # An error's message often quotes the objects involved, and a request or a job holds cookies, keys and arguments.
      # So of other code's messages, only the words before the first quoted value are logged.
      def gist(error)
        case error
        when Error, SystemCallError then error.message
        when NoMatchingPatternError then "no pattern matched"
        when NameError then error.name ? "cannot find or call #{error.name}" : before_values(error)
        else before_values(error)
        end
      end

      def before_values(error)
        words, value, = Text.scrubbed(error.message).partition(VALUE)
        value.empty? && words.size <= LONGEST_GIST ? words : "#{words[0, LONGEST_GIST].rstrip} ..."
      rescue StandardError
        "its message could not be read"
      end
    end
  end
  private_constant :Log
end

# frozen_string_literal: true

module StackprofRs
  class Injector
    # Reads an action's value, in strace's notation or as a Ruby object. Each reader gives nil for nonsense.
    module Action
      # Calls without side effects, which may stand in for any other.
      PURE = %w[getpid getppid gettid getuid geteuid getgid getegid].freeze
      DELAY = [:delay, 'a number of seconds, or a String with a unit such as "50ms"'].freeze
      POKE = [:poke, 'a String such as "@arg2=68690a", with arguments from 1 to 6'].freeze
      READERS = {
        "error" => [:error, 'an errno such as "ENOSPC", or a number from 1 to 4095'],
        "retval" => [:retval, "an Integer that is not from -4095 to -1; for a failure, use error"],
        "signal" => [:signal, 'a signal such as "SIGUSR1", or a number from 1 to 64'],
        "syscall" => [:syscall, "one of #{PURE.join(", ")}"],
        "delay_enter" => DELAY, "delay_exit" => DELAY, "poke_enter" => POKE, "poke_exit" => POKE
      }.freeze
      SECONDS = { "s" => 1, "ms" => 1e-3, "us" => 1e-6, "ns" => 1e-9 }.freeze
      ERRNOS = 1..4095
      WORD = 1 << 63

      class << self
        # The action's name and its value, for the extension.
        def parse(action, value)
          reader, accepts = READERS.fetch(action.to_s) do
            raise ArgumentError, "unknown action #{action.inspect}; the actions are #{READERS.keys.join(", ")}, when"
          end
          parsed = send(reader, value.is_a?(String) ? value.scrub : value)
          raise ArgumentError, "#{action} must be #{accepts}, not #{value.inspect}" unless parsed

          [action.to_s, parsed]
        end

        private

        def integer(value) = value.is_a?(Numeric) && !value.integer? ? nil : Integer(value.to_s, exception: false)

        def error(value)
          name = value.to_s.delete_prefix("Errno::").upcase
          known = /\AE[A-Z0-9]+\z/.match?(name) && Errno.const_defined?(name, false)
          number = known ? Errno.const_get(name, false)::Errno : integer(value)
          -number if ERRNOS.cover?(number)
        end

        def retval(value)
          number = integer(value)
          return unless number&.between?(-WORD, (2 * WORD) - 1)

          signed = number >= WORD ? number - (2 * WORD) : number
          signed unless ERRNOS.cover?(-signed)
        end

        def signal(value)
          number = Signal.list[value.to_s.upcase.delete_prefix("SIG")] || integer(value)
          number if number&.between?(1, 64)
        end

        def syscall(value) = PURE.include?(value.to_s) && SyscallNames.numbers(value, "syscall").first

        # To strace a bare number is microseconds, and here it would be seconds, so text needs its unit.
        def delay(value)
          return Duration.ns(value) unless value.is_a?(String)

          match = /\A(\d*\.?\d+(?:e[-+]?\d{1,2})?) ?([mun]?s)\z/.match(value)
          match && Duration.ns(match[1].to_f * SECONDS.fetch(match[2]))
        end

        def poke(value)
          pokes = value.to_s.split(",", -1).map { |poke| /\A@arg([1-6])=((?:\h\h)+)\z/.match(poke) }
          pokes.map { |match| [match[1].to_i - 1, [match[2]].pack("H*")] } if pokes.any? && pokes.all?
        end
      end
    end
    private_constant :Action
  end
end

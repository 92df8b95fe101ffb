# frozen_string_literal: true

module StackprofRs
  # Which system calls a name, a class such as `%file`, a Regexp or a list of those means.
  module SyscallNames
    CLASSES = %w[file desc network memory process signal].freeze

    class << self
      # `role` is what an error calls the argument.
      def numbers(wanted, role)
        names = names(wanted, role)
        raise ArgumentError, "#{role} must name a system call, not #{wanted.inspect}" if names.empty?

        names.uniq.map { |name| table.fetch(name).first }
      end

      # The calls that have a path or a descriptor among their arguments.
      def about_files = numbers(%w[%file %desc], "")

      private

      def table = @table ||= Native::Tracing.syscalls.to_h { |name, *rest| [name, rest] }

      def names(wanted, role)
        case wanted
        when Array then wanted.flat_map { |one| names(one, role) }
        when Regexp then table.keys.grep(wanted)
        when String, Symbol then listed(wanted.to_s.scrub, role)
        else raise ArgumentError, "#{role} must be a name, a Regexp or an Array of them, not #{wanted.inspect}"
        end
      end

      def listed(text, role)
        return table.keys - listed(text[1..], role) if text.start_with?("!")

        text.split(",").flat_map { |name| named(name.strip, role) }
      end

      def named(name, role)
        return [name] if table.key?(name)
        return table.keys if name == "all"

        group = name.delete_prefix("%")
        return table.select { |_, (_, classes)| classes.include?(group) }.keys if CLASSES.include?(group)

        raise ArgumentError, "#{role} names the unknown system call #{name.inspect}; " \
                             "use a name such as openat, or one of #{CLASSES.map { "%#{_1}" }.join(", ")}"
      end
    end
  end
  private_constant :SyscallNames
end

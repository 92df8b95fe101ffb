# frozen_string_literal: true

module StackprofRs
  # Takes the sampler off a signal before the program traps it. Otherwise the program's handler would be run for the
  # sampler's ticks until that was noticed, and a debugger would stop at each.
  module Traps
    # These leave the signal without a handler, and the sampler simply takes it again.
    NO_HANDLER = [nil, "", "SIG_IGN", "IGNORE", "SIG_DFL", "DEFAULT", "SYSTEM_DEFAULT"].freeze

    # For a plain `trap`. Kernel's own cannot be replaced: once a module is prepended there, Ruby keeps calling the old.
    module BeforeKernel
      private

      def trap(*arguments, &handler)
        Traps.give_way(arguments, handler)
        super
      end
    end

    # For `Signal.trap` and `Kernel.trap`. If it were prepended, a later alias chain would call itself for ever.
    module Replacement
      def trap(*arguments, &handler)
        Traps.give_way(arguments, handler)
        Traps.rubys_trap(*arguments, &handler)
      end
    end

    define_singleton_method(:rubys_trap, Signal.instance_method(:trap))

    class << self
      def install
        return if @installed

        @installed = true
        Object.include(BeforeKernel) unless Object.frozen?
        [Kernel, Signal].each { |owner| replace_in(owner.singleton_class) unless owner.frozen? }
      end

      def give_way(arguments, handler)
        signal, command = arguments
        command = command.name if command.is_a?(Symbol)
        return if arguments.size == 2 ? NO_HANDLER.include?(command) : handler.nil?

        signal = Signal.list[signal.to_s.delete_prefix("SIG")] if signal in String | Symbol
        Native.give_up_signal(signal) if signal.is_a?(Integer) && signal.between?(1, 64)
      end

      private

      # A method that another library has already replaced is left to that library.
      def replace_in(holder)
        method = holder.instance_method(:trap)
        method = method.super_method until method.nil? || method.owner == holder
        return if method.nil? || method.source_location

        holder.remove_method(:trap)
        holder.define_method(:trap, Replacement.instance_method(:trap))
      end
    end
  end
  private_constant :Traps
end

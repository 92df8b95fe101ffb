# frozen_string_literal: true

module StackprofRs
  # Another thread may raise an exception in this one, or kill it, at any moment: `Timeout` does. Such an interrupt must
  # reach the program once, and leave nothing of ours half done.
  #
  # The program's own block never runs inside `deferred`, so whatever it has asked of `Thread.handle_interrupt` holds.
  module Interrupts
    ALL = { Object => :never }.compare_by_identity.freeze
    ERRORS = { StandardError => :never }.compare_by_identity.freeze
    # Enough for about sixty frames.
    CLEANUP_WORDS = 1024

    class << self
      # For bookkeeping that must be done whole. An interrupt arrives when the block has ended.
      def deferred(&block) = Thread.handle_interrupt(ALL, &block)

      # For a block that rescues StandardError, which must not catch one from another thread. Kills still arrive.
      def errors_deferred(&block) = Thread.handle_interrupt(ERRORS, &block)

      # An `ensure` that an interrupt cannot cut short, even on its first line. The cleanup runs once, and must cope
      # with a block that has done any part of its work.
      def ensuring(cleanup, &block) = between(nil, ->(_) { cleanup.call }, &block)

      # The same around the program's own block, after a `start`. The cleanup is given the block's value in an Array, or
      # nil if the block did not return.
      def between(start, cleanup)
        ensure_room if start
        pending = [cleanup]
        begin
          start&.call
          (returned = [yield]).first
        ensure
          deferred { pending.pop.call(returned) }
        end
      ensure
        deferred { pending.pop.call(returned) } if pending&.any?
      end

      # For starting what the caller is to stop. If the caller does not get the block's value, `undo` is run.
      def undoing(undo, &block)
        ensure_room
        Native.unless_returned(-> { deferred { undo.call } }, &block)
      end

      # Raises SystemStackError now, if a cleanup might not fit on Ruby's stack later. On entering a method, Ruby checks
      # that there is room for the arguments of all its calls, even of one that is never made.
      class_eval <<~RUBY, __FILE__, __LINE__ + 1
        private def ensure_room(none = nil) = none&.call(#{"nil," * CLEANUP_WORDS}) # ... = none&.call(nil, nil, ...)
      RUBY
    end
  end
  private_constant :Interrupts
end

# frozen_string_literal: true

module StackprofRs
  class Watch
    # Tells what a method's code does.
    module Code
      class << self
        # Written in C, or built into Ruby.
        def core?(method) = method.source_location.nil? || method.source_location.first.match?(%r{\A<internal:[^/]*\z})

        def calls_super?(method) = instructions(method).match?(/^[| ]*\d+ (invokesuper|defined +zsuper)/)

        # Errs towards true.
        def takes_block?(method)
          core?(method) || instructions(method).match?(/invokeblock|super|yield|block_given|iterator|binding|eval/)
        end

        # Made by `define_method` with a block.
        def from_block?(method) = RubyVM::InstructionSequence.of(method)&.label&.start_with?("block ") == true

        def asks_callee?(method) = instructions(method).include?("__callee__")

        private

        def instructions(method) = RubyVM::InstructionSequence.of(method)&.disasm&.b || ""
      end
    end
    private_constant :Code
  end
end

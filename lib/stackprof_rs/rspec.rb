# frozen_string_literal: true

require "rspec/expectations"
require_relative "../stackprof_rs"
require_relative "budget"

# Adds its matchers to RSpec here.
module StackprofRs
  # A Budget as an RSpec matcher for blocks.
  class Matcher
    include RSpec::Matchers::Composable

    def initialize(budget)
      @budget = budget
    end

    def exactly(count) = tap { @budget.limit(exactly: count) }

    def at_least(count) = tap { @budget.limit(at_least: count) }

    def at_most(count) = tap { @budget.limit(at_most: count) }

    # For `at_most(2).times`.
    def times = self

    def matches?(block)
      raise ArgumentError, "this matcher needs a block, as in expect { work }" unless block.is_a?(Proc)

      @budget.allows?(@use = @budget.measure(&block))
    end

    def description = @budget.description

    def failure_message = @budget.complaint(@use)

    def failure_message_when_negated = @budget.complaint(@use, negated: true)

    def supports_block_expectations? = true

    def supports_value_expectations? = false
  end

  # Mixed into every example.
  module Matchers
    def make_syscalls(*names) = Matcher.new(Budget::Syscalls.new(names))

    def allocate_objects = Matcher.new(Budget::Allocations.new)

    def execute_instructions = Matcher.new(Budget::Instructions.new)
  end

  RSpec::Matchers.include(Matchers)
  private_constant :Matcher, :Matchers
end

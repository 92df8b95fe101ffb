# frozen_string_literal: true

require "rspec/expectations"
require_relative "../stackprof_rs"
require_relative "testing/quota"

# Adds its matchers to RSpec here.
module StackprofRs
  # A Quota as an RSpec matcher for blocks.
  class Matcher
    include RSpec::Matchers::Composable

    def initialize(quota)
      @quota = quota
    end

    def exactly(count) = tap { @quota.limit(exactly: count) }

    def at_least(count) = tap { @quota.limit(at_least: count) }

    def at_most(count) = tap { @quota.limit(at_most: count) }

    # For `at_most(2).times`.
    def times = self

    def matches?(block)
      raise ArgumentError, "this matcher needs a block, as in expect { work }" unless block.is_a?(Proc)

      @quota.allows?(@use = @quota.measure(&block))
    end

    def description = @quota.description

    def failure_message = @quota.complaint(@use)

    def failure_message_when_negated = @quota.complaint(@use, negated: true)

    def supports_block_expectations? = true

    def supports_value_expectations? = false
  end

  # Mixed into every example.
  module Matchers
    def make_syscalls(*names) = Matcher.new(Quota::Syscalls.new(names))

    def allocate_objects = Matcher.new(Quota::Allocations.new)

    def make_n_plus_one_queries = Matcher.new(Quota::NPlusOnes.new)

    def execute_instructions = Matcher.new(Quota::Instructions.new)
  end

  RSpec::Matchers.include(Matchers)
  private_constant :Matcher, :Matchers
end

# frozen_string_literal: true

require "minitest"
require_relative "../stackprof_rs"
require_relative "testing/quota"

# Adds its assertions to Minitest here.
module StackprofRs
  # Mixed into every test. Limits are `exactly:`, `at_least:` and `at_most:`. Each returns the block's value.
  module Assertions
    def assert_syscalls(*names, message: nil, **limits, &block)
      assert_quota(Quota::Syscalls.new(names).limit(**limits), message, block)
    end

    def refute_syscalls(*names, message: nil, &block) = assert_syscalls(*names, message:, exactly: 0, &block)

    def assert_allocations(message: nil, **limits, &block)
      assert_quota(Quota::Allocations.new.limit(**limits), message, block)
    end

    def refute_allocations(message: nil, &block) = assert_allocations(message:, exactly: 0, &block)

    def assert_n_plus_one_queries(message: nil, **limits, &block)
      assert_quota(Quota::NPlusOnes.new.limit(**limits), message, block)
    end

    def refute_n_plus_one_queries(message: nil, &block) = assert_n_plus_one_queries(message:, exactly: 0, &block)
    alias assert_no_n_plus_one_queries refute_n_plus_one_queries

    def assert_instructions(message: nil, **limits, &block)
      assert_quota(Quota::Instructions.new.limit(**limits), message, block)
    end

    private

    def assert_quota(quota, text, block)
      raise ArgumentError, "this assertion needs a block" unless block

      use = quota.measure(&block)
      assert(quota.allows?(use), message(text, "") { quota.complaint(use) })
      use.value
    end
  end

  Minitest::Assertions.include(Assertions)
  private_constant :Assertions
end

# frozen_string_literal: true

require_relative "stackprof_rs/core"

Profiler = StackprofRs unless Object.const_defined?(:Profiler)

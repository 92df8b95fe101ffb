# frozen_string_literal: true

require_relative "stackprof_rs/core"
require_relative "stackprof_rs/railtie" if defined?(Rails::Railtie)

Profiler = StackprofRs unless Object.const_defined?(:Profiler)

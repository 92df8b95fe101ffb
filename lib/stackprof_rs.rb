# frozen_string_literal: true

require_relative "stackprof_rs/core"
require_relative "stackprof_rs/compat/profiler_alias"
require_relative "stackprof_rs/railtie" if defined?(Rails::Railtie)

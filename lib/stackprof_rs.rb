# frozen_string_literal: true

require_relative "stackprof_rs/core"
require_relative "stackprof_rs/profiler_alias"
require_relative "stackprof_rs/railtie" if defined?(Rails::Railtie)

# frozen_string_literal: true

# The StackProf gem's API, on this gem's sampler.
if defined?(StackProf.start)
  raise LoadError, "the stackprof gem is already loaded; require stackprof_rs/stackprof first, " \
                   "and take stackprof out of the Gemfile or give it `require: false`"
end

require_relative "core"
require_relative "compat/stackprof/api"

# From now on `require "stackprof"` and its like find the files in this folder, and not the gem's.
$LOAD_PATH.unshift(File.join(__dir__, "compat", "stackprof", "features"))
require "stackprof"

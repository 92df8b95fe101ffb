# frozen_string_literal: true

# Profiles the whole program, as the STACKPROF_ variables say.
require_relative "../../stackprof"

StackProf.start(mode: ENV.fetch("STACKPROF_MODE", nil)&.to_sym, raw: ENV.key?("STACKPROF_RAW"),
                interval: ENV.fetch("STACKPROF_INTERVAL", nil)&.then { Integer(_1) },
                ignore_gc: ENV.key?("STACKPROF_IGNORE_GC"))

at_exit do
  # A forked child was not profiled, and must not write over its parent's file.
  next unless StackProf.stop

  path = ENV.fetch("STACKPROF_OUT") do
    require "tempfile"
    Tempfile.create(%w[stackprof .dump]).tap(&:close).path
  end
  StackProf.results(path).close
  $stderr.puts "StackProf results dumped at: #{path}"
end

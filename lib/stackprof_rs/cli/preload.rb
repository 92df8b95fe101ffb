# frozen_string_literal: true

# `stackprof-rs run` has every Ruby under it load this first. The program must run even where it cannot be profiled.
begin
  require_relative "profiled_process"
rescue ScriptError, StandardError => e
  warn "stackprof-rs: process #{Process.pid} is not profiled: #{e.message.lines.first}"
end

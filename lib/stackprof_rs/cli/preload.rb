# frozen_string_literal: true

# `stackprof-rs run` has every Ruby under it load this first. The program must run even where it cannot be profiled,
# so this file keeps to syntax that old Rubies know.
begin
  folders = [File.expand_path("../..", __dir__), ENV.fetch("STACKPROF_RS_RUN_EXTENSION", nil)].compact
  extension = "stackprof_rs/#{RUBY_VERSION[/\d+\.\d+/]}/stackprof_rs"
  holds_it = ->(folder) { %w[so bundle].any? { |ending| File.file?(File.join(folder, "#{extension}.#{ending}")) } }
  built = RUBY_ENGINE == "ruby" && folders.find(&holds_it)
  unless built
    # The program may have a copy of the gem that is built for its Ruby. Ours must not hide that one.
    folders.each { |folder| $LOAD_PATH.delete(folder) }
    raise LoadError, "stackprof_rs is not built for #{RUBY_ENGINE} #{RUBY_VERSION}; install the gem with that Ruby"
  end

  $LOAD_PATH.push(built) unless $LOAD_PATH.include?(built) || built == folders.first
  require_relative "profiled_process"
rescue ScriptError, StandardError => e
  warn "stackprof-rs: process #{Process.pid} is not profiled: #{e.message.lines.first}"
end

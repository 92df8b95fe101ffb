# frozen_string_literal: true

require "fileutils"
require "rbconfig"
require "shellwords"
require "tmpdir"

# Builds the extension for the Ruby that runs this file. `rake compile` and `gem install` both use it.
module CargoBuild
  ROOT = File.expand_path("../..", __dir__)
  # Below a folder on the load path. An extension works only with the Ruby version that it was built for.
  LIBRARY = "stackprof_rs/#{RUBY_VERSION[/\d+\.\d+/]}/stackprof_rs.so".freeze

  class << self
    def possible? = RUBY_ENGINE == "ruby" && RUBY_PLATFORM.include?("linux")

    def cargo = ENV.fetch("CARGO", "cargo")

    def environment
      fallback_headers = ["-idirafter", File.join(ROOT, "ext/stackprof_rs/include")].shelljoin
      clang_args = [ENV.fetch("BINDGEN_EXTRA_CLANG_ARGS", nil), fallback_headers].compact.join(" ")
      # Without RUBY, cargo keeps the bindings of whichever Ruby it built for last.
      { "RUBY" => RbConfig.ruby, "BINDGEN_EXTRA_CLANG_ARGS" => clang_args }
    end

    # With no `target` folder, builds in a temporary one.
    def install(into:, target: ENV.fetch("CARGO_TARGET_DIR", nil))
      return Dir.mktmpdir("stackprof_rs") { |folder| install(into:, target: folder) } unless target

      target = File.expand_path(target)
      build(target)
      destination = File.join(into, LIBRARY)
      FileUtils.mkdir_p(File.dirname(destination))
      # A new file, not new bytes in the old one, which a running process may have mapped.
      FileUtils.rm_f(destination)
      FileUtils.cp(File.join(target, "release/libstackprof_rs.so"), destination)
    end

    private

    def build(target)
      command = [cargo, "build", "--release", "--locked", "--package", "stackprof_rs", "--target-dir", target]
      case system(environment, *command, chdir: ROOT)
      when nil then abort "stackprof_rs: cargo was not found. Install Rust 1.87 or newer: https://rustup.rs"
      when false then abort "stackprof_rs: building failed. It needs Rust 1.87, libclang, cc and Ruby's headers."
      end
    end
  end
end

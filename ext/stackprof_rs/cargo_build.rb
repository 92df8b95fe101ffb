# frozen_string_literal: true

require "fileutils"
require "rbconfig"
require "shellwords"
require "tmpdir"
require_relative "../../lib/stackprof_rs/runtime/platform"

# Builds the extension for the Ruby that runs this file. `rake compile` and `gem install` both use it.
module CargoBuild
  ROOT = File.expand_path("../..", __dir__)
  Platform = StackprofRs::Platform
  Failure = Class.new(StandardError)

  class << self
    def portable? = !Platform.linux_build? || %w[1 true].include?(ENV.fetch("STACKPROF_RS_PORTABLE", nil))

    def cargo = ENV.fetch("CARGO", "cargo")

    # What cargo is to build, as its arguments.
    def package = ["--package", "stackprof_rs", *("--no-default-features" if portable?)]

    def environment
      fallback_headers = ["-idirafter", File.join(ROOT, "ext/stackprof_rs/include")].shelljoin
      # rustup's musl targets link statically unless they are told not to, and then cannot make a shared library.
      dynamic = added_to("RUSTFLAGS", "-C target-feature=-crt-static") if RUBY_PLATFORM.include?("musl")
      # Without RUBY, cargo keeps the bindings of whichever Ruby it built for last.
      { "RUBY" => RbConfig.ruby, **added_to("BINDGEN_EXTRA_CLANG_ARGS", fallback_headers), **dynamic.to_h }
    end

    # For `gem install`. A portable build that fails must not keep an app from being installed, so the gem then does
    # nothing, and says why.
    def install_or_excuse(into:)
      install(into:)
    rescue Failure => e
      abort "stackprof_rs: #{e.message}" unless portable?
      warn "stackprof_rs: #{e.message}"
      File.write(fresh_path(into, Platform::FAILURE), e.message)
    end

    # With no `target` folder, builds in a temporary one.
    def install(into:, target: ENV.fetch("CARGO_TARGET_DIR", nil))
      return Dir.mktmpdir("stackprof_rs") { |folder| install(into:, target: folder) } unless target

      built = build(File.expand_path(target))
      FileUtils.rm_f(File.join(into, Platform::FAILURE))
      mark = fresh_path(into, Platform::PORTABLE_MARK)
      FileUtils.touch(mark) if portable?
      FileUtils.cp(built, fresh_path(into, Platform::LIBRARY))
    end

    # Whether what is there is of the kind that `install` would make.
    def same_kind?(into) = File.exist?(File.join(into, Platform::PORTABLE_MARK)) == portable?

    private

    def added_to(variable, flags) = { variable => [ENV.fetch(variable, nil), flags].compact.join(" ") }

    # A new file, not new bytes in the old one, which a running process may have mapped.
    def fresh_path(folder, name)
      File.join(folder, name).tap do |path|
        FileUtils.mkdir_p(File.dirname(path))
        FileUtils.rm_f(path)
      end
    end

    # Returns the library's path.
    def build(target)
      case system(environment, cargo, "build", "--release", "--locked", *package, "--target-dir", target, chdir: ROOT)
      when nil then raise Failure, "cargo was not found. Install Rust 1.87 or newer: https://rustup.rs"
      when false then raise Failure, "building failed. It needs Rust 1.87, libclang, cc and Ruby's headers."
      else File.join(target, Dir.glob("release/libstackprof_rs.{so,dylib}", base: target).first)
      end
    end
  end
end

# frozen_string_literal: true

# Not mkmf, which needs the very compiler that built Ruby. Where the extension cannot work, the Makefile does nothing.
require_relative "cargo_build"

script = [RbConfig.ruby, "-e", "require ARGV[0]; CargoBuild.install_or_excuse(into: ARGV[1])",
          File.join(__dir__, "cargo_build")]
command = %(\t#{script.shelljoin.gsub("$", "$$")} "$(DESTDIR)$(sitearchdir)") if StackprofRs::Platform.any_build?

File.write("Makefile", <<~MAKE)
  sitearchdir = #{RbConfig::CONFIG["sitearchdir"]}
  all:
  clean:
  install:
  #{command}
MAKE

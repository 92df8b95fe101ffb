# frozen_string_literal: true

# Not mkmf, which needs the very compiler that built Ruby. Where the extension cannot work, the Makefile does nothing.
require_relative "cargo_build"

script = [RbConfig.ruby, "-r", File.join(__dir__, "cargo_build"), "-e", "CargoBuild.install(into: ARGV[0])"].shelljoin
install = CargoBuild.possible? ? %(\t#{script.gsub("$", "$$")} "$(DESTDIR)$(sitearchdir)") : ""

File.write("Makefile", <<~MAKE)
  sitearchdir = #{RbConfig::CONFIG["sitearchdir"]}
  all:
  clean:
  install:
  #{install}
MAKE

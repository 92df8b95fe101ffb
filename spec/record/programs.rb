# frozen_string_literal: true

require "fileutils"
require "tmpdir"

# Builds the programs that `record` is tried on: optimized, and without frame pointers.
module NativePrograms
  SOURCES = File.join(__dir__, "programs")
  C_FLAGS = %w[-O2 -g -fomit-frame-pointer -pthread].freeze
  COMPILERS = {
    ".c" => ["cc", *C_FLAGS], ".cpp" => ["c++", *C_FLAGS],
    ".rs" => %w[rustc -O -g -A warnings -C force-frame-pointers=no]
  }.freeze

  class << self
    # Nil if there is no compiler for it.
    def build(source, *flags, name: File.basename(source, ".*"))
      (@built ||= {})[[source, flags, name]] ||= begin
        path = File.join(folder, @built.size.to_s, name)
        FileUtils.mkdir_p(File.dirname(path))
        built = system(*COMPILERS.fetch(File.extname(source)), "-o", path, File.join(SOURCES, source), *flags)
        raise "#{source} did not compile" if built == false

        path if built
      end
    end

    private

    def folder
      @folder ||= Dir.mktmpdir("stackprof_rs_programs").tap do |made|
        File.chmod(0o755, made)
        owner = Process.pid
        at_exit { FileUtils.rm_rf(made) if Process.pid == owner }
      end
    end
  end
end

# frozen_string_literal: true

require_relative "../support/scratch"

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
        path = File.join(Scratch.folder, "program#{@built.size}", name)
        FileUtils.mkdir_p(File.dirname(path))
        built = system(*COMPILERS.fetch(File.extname(source)), "-o", path, File.join(SOURCES, source), *flags)
        raise "#{source} did not compile" if built == false

        path if built
      end
    end
  end
end

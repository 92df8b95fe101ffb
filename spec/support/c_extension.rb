# frozen_string_literal: true

require "rbconfig"
require_relative "scratch"

# Builds one-file extensions for this Ruby.
module CExtension
  HEADERS = [*RbConfig::CONFIG.values_at("rubyhdrdir", "rubyarchhdrdir").map { |path| "-I#{path}" },
             "-idirafter", File.expand_path("../../ext/stackprof_rs/include", __dir__)].freeze

  # The path to require.
  def self.build(source, *flags)
    (@built ||= {})[source] ||= File.join(Scratch.folder, "#{File.basename(source, ".c")}.so").tap do |library|
      system("cc", "-shared", "-fPIC", *flags, *HEADERS, "-o", library, source, exception: true)
    end
  end
end

# frozen_string_literal: true

require "fileutils"

# The least that sampling by signal can cost: a timer, and a handler that only counts. floor.c has the rest.
module Floor
  LIBRARY = File.expand_path("../tmp/bench/#{RUBY_VERSION}/floor.so", __dir__)

  # Whether it could be built.
  def self.build
    @build ||= begin
      FileUtils.mkdir_p(File.dirname(LIBRARY))
      headers = [*RbConfig::CONFIG.values_at("rubyhdrdir", "rubyarchhdrdir").map { "-I#{_1}" },
                 "-idirafter", File.expand_path("../ext/stackprof_rs/include", __dir__)]
      system("cc", "-shared", "-fPIC", "-O2", *headers, "-o", LIBRARY, File.join(__dir__, "floor.c"))
    end
  end
end

# frozen_string_literal: true

require "fileutils"
require "tmpdir"

# A folder that lasts as long as this process.
module Scratch
  def self.folder
    @folder ||= Dir.mktmpdir("stackprof_rs_spec").tap do |made|
      # What runs from here may have given up root.
      File.chmod(0o755, made)
      owner = Process.pid
      at_exit { FileUtils.rm_rf(made) if Process.pid == owner }
    end
  end
end

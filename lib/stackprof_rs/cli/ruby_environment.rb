# frozen_string_literal: true

require "digest"
require "tmpdir"

module StackprofRs
  module CLI
    # The variables that make every Ruby under `run` load preload.rb.
    module RubyEnvironment
      PRELOAD = File.expand_path("preload.rb", __dir__)

      class << self
        # RUBYOPT has a whole path, because a command may replace RUBYLIB. That one lets the program require the gem.
        def variables
          folders = [File.dirname(PRELOAD, 3), Extension.folder].uniq
          { "STACKPROF_RS_RUN_EXTENSION" => Extension.folder,
            "RUBYLIB" => [*folders, *ENV.fetch("RUBYLIB", "").b.split(":")].map(&:b).join(":"),
            "RUBYOPT" => "-r#{(spaces?(PRELOAD) ? link : PRELOAD).b} #{ENV.fetch("RUBYOPT", "").b}".strip }
        end

        private

        # RUBYOPT cannot quote them.
        def spaces?(path) = path.b.match?(/\s/)

        # The link stays when `run` ends, because a daemon may start a Ruby after that.
        def link
          path = File.join(own_folder, "#{Digest::SHA256.hexdigest(PRELOAD)[0, 16]}.rb")
          File.symlink(PRELOAD, path)
          path
        rescue Errno::EEXIST
          path
        rescue SystemCallError => e
          raise Error, "the gem's path has a space, and a link to it cannot be made: #{Output.cause(e)}; set TMPDIR"
        end

        # Whoever can write to it chooses code for the command to run.
        def own_folder
          parent = spaces?(Dir.tmpdir) ? "/tmp" : Dir.tmpdir
          folder = File.join(parent, "stackprof_rs-#{Process.euid}")
          make(folder)
          status = File.lstat(folder)
          return folder if status.directory? && status.owned? && status.mode.nobits?(0o022)

          Dir.mktmpdir("stackprof_rs", parent)
        end

        def make(folder)
          Dir.mkdir(folder, 0o755)
        rescue Errno::EEXIST
          nil
        end
      end
    end
  end
end

# frozen_string_literal: true

require "shellwords"
require_relative "profile_command"

module StackprofRs
  module CLI
    # `stackprof-rs view`
    class View < ProfileCommand
      SUMMARY = "Open a profile in the HTML viewer"
      HELP = <<~TEXT.freeze
        Usage: stackprof-rs view [options] FILE...

        Writes the viewer as one file, app.html for app.pb.gz, and prints its path. On a
        terminal it also opens it, with BROWSER or the system's browser. Several files are merged.
        #{FILES.chomp}
      TEXT
      # Near the top of every page that the viewer writes.
      MARK = '<meta name="generator" content="stackprof_rs">'

      private

      def define_options(parser)
        parser.on("-o", "--out FILE", "Where to write") { @out = _1 }
        parser.on("--[no-]open", "Whether to open a browser") { @open = _1 }
        parser.on("--title TEXT", "The page's title") { @options[:title] = _1 }
        parser.on("--no-source", "Leave out the text of the sampled lines") { @options[:source] = false }
        define_metric(parser)
        @filters.define(parser)
        @range.define(parser)
      end

      def call(files)
        raise ArgumentError, "view needs one file or more" if files.empty?

        @format = :html
        profile = read(*files)
        target = @out || default_target(files.first)
        write(profile, target, title_of(files))
        show(File.absolute_path(target)) unless target == STREAM
        0
      end

      # In the working folder, and never over a page that something else made.
      def default_target(file)
        name = file == STREAM ? "profile" : File.basename(File.absolute_path(file))
        target = "#{name.byteslice(0, name.bytesize - (Formats.extension(name) || File.extname(name)).bytesize)}.html"
        return target unless File.file?(target) && File.readable?(target) && !File.binread(target, 512)&.include?(MARK)

        raise Error, "#{name_of(target)} exists and is not a profile's page; choose a name with -o"
      end

      def show(path)
        print_text("#{path}\n")
        return unless @open.nil? ? $stdout.tty? : @open

        command = browser or return @open && Command.say("no browser to open: set BROWSER, or open the file yourself")
        Process.detach(Process.spawn(*command, path, in: File::NULL, out: File::NULL, err: File::NULL, pgroup: true))
      rescue SystemCallError => e
        Command.say("cannot run #{command.first}: #{Output.cause(e)}; open the file yourself")
      end

      def browser
        chosen = ENV.fetch("BROWSER", "").split(":").first.to_s.shellsplit - ["%s"]
        return chosen if chosen.any?
        return ["open"] if RUBY_PLATFORM.include?("darwin")

        ["xdg-open"] if ENV.values_at("DISPLAY", "WAYLAND_DISPLAY").any? { |display| display && !display.empty? }
      end
    end
  end
end

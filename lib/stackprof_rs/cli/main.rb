# frozen_string_literal: true

require "optparse"
require_relative "../core"
require_relative "command"

module StackprofRs
  # The `stackprof-rs` command.
  module CLI
    COMMANDS = %w[run stat trace record ps dump top attach report view convert merge diff doctor].to_h do |name|
      require_relative name
      [name, const_get(name.capitalize)]
    end.freeze
    USAGE = <<~TEXT.freeze
      Usage: stackprof-rs COMMAND [options]

      Commands:
      #{COMMANDS.map { |name, command| "    #{name.ljust(10)}#{command::SUMMARY}" }.join("\n")}

      Example:
          stackprof-rs run -o app.pb.gz -- ruby app.rb
          stackprof-rs report app.pb.gz

      `stackprof-rs COMMAND --help` lists a command's options.
    TEXT

    class << self
      # Returns the exit status.
      def main(arguments)
        # A file's name may be any bytes, but option parsing fails on text that is not valid.
        name, *rest = arguments.map { |argument| argument.valid_encoding? ? argument : argument.b }
        dispatch(name, rest)
      rescue OptionParser::ParseError, ArgumentError => e
        complain("#{e.message.lines.first.chomp} (see `stackprof-rs #{"#{name} " if COMMANDS.key?(name)}--help`)", 2)
      rescue Error => e
        complain(e.message, 1)
      rescue Interrupt
        130
      end

      private

      def dispatch(name, rest)
        case name
        when nil then raise ArgumentError, "give a command: #{COMMANDS.keys.join(", ")}"
        when "help" then rest.empty? ? show(USAGE) : dispatch(rest.first, ["--help"])
        when "-h", "--help" then show(USAGE)
        when "-v", "--version" then show("stackprof-rs #{VERSION}")
        else COMMANDS.fetch(name) { raise ArgumentError, "unknown command #{name.inspect}" }.new.main(rest)
        end
      end

      def show(text)
        puts text
        0
      end

      def complain(message, status)
        Command.say(message)
        status
      end
    end
  end
  private_constant :CLI
end

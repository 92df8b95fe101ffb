# frozen_string_literal: true

module StackprofRs
  module CLI
    class Record < Command
      # Where gprof's files go: three for each binary.
      class GmonFolder
        SPLITS = %w[none even flex].freeze
        OURS = /\Agmon\.\h+\.(out|json|exe)\z/

        def initialize(path, force:)
          @path = path
          @force = force
        end

        # Raises now what `write` would raise later. Which binaries will run is not known yet, so any is in the way.
        def prepare
          explaining do
            Dir.mkdir(@path) unless File.directory?(@path)
            existing = Dir.children(@path).find { OURS.match?(_1.b) }
            refuse(File.join(@path, existing)) if existing && !@force
          end
          Output.check(File.join(@path, "gmon.BUILDID.out"))
        end

        def write(binaries, event, decoded_event)
          require "json"
          about_event = { "libpfm-event" => Text.scrubbed(event), "libpfm-event-decoded" => decoded_event }
          binaries = binaries.sort_by { -_1[:samples] }
          taken = binaries.filter_map { |binary| explaining { write_binary(binary, about_event) } }
          refuse(taken.first) if taken.any?
          advise(binaries.find { _1[:path] })
        end

        private

        # Gives the name of a file that has appeared since `prepare`, and is in the way.
        def write_binary(binary, about_event)
          out, json, link = names = names_of(binary)
          existing = names.select { File.exist?(_1) || File.symlink?(_1) }
          return existing.first if existing.any? && !@force

          File.unlink(*existing.select { _1 == link || File.symlink?(_1) })
          Output.write(out, binary[:gmon], nil)
          Output.write(json, "#{JSON.pretty_generate(description(binary, about_event))}\n", nil)
          File.symlink(binary[:path], link) if binary[:path]
          announce(binary, out)
        end

        def names_of(binary) = %w[out json exe].map { File.join(@path, "gmon.#{binary[:id]}.#{_1}") }

        def description(binary, about_event)
          main, debug = binary.values_at(:path, :debug_path).map { _1 && Text.scrubbed(_1) }
          { "buildid" => binary[:id], "mainfile" => main, "debugfile" => debug, **about_event,
            "branch-record" => false }
        end

        def announce(binary, out)
          name = Text.scrubbed(binary[:path] || "the vDSO")
          Command.say("wrote #{Text.scrubbed(out)} for #{name}: samples #{binary[:samples]}, arcs #{binary[:arcs]}")
          nil
        end

        def advise(binary)
          return Command.say("no sample was in a binary's file, so there is nothing for gprof") unless binary

          out, _, link = names_of(binary)
          files = [binary[:debug_path] || link, out].map { Text.scrubbed(_1) }
          Command.say("to read the first: gprof #{files.shelljoin}")
        end

        def refuse(name) = raise(SerializeError, "#{name} exists; use --force to replace it, or choose another folder")

        def explaining
          yield
        rescue SystemCallError => e
          cause = e.is_a?(Errno::EEXIST) ? "it is not a folder" : Output.cause(e)
          raise SerializeError, "cannot write in #{@path}: #{cause}; choose another place"
        end
      end
    end
  end
end

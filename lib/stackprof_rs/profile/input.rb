# frozen_string_literal: true

module StackprofRs
  class Profile
    # Reads a profile's file, and names it in any error.
    module Input
      CHUNK_BYTES = 1 << 20
      UNNAMED = "the profile"
      TOO_LARGE = "it is past the limit of 1 GiB"
      NO_ROOM = "it needs more memory than this process can get"

      class << self
        def parse(source)
          Extension.ensure_supported
          path = File.path(source) if Output.path?(source)
          raise ArgumentError, "read needs a path or an IO, such as a StringIO" unless usable?(path, source)

          Native::Profile.parse(bytes_of(path, source))
        rescue FormatError => e
          raise FormatError, "cannot read #{path || UNNAMED}: #{e.message}"
        end

        # In chunks, because a pipe or a device has no size, and may have no end.
        def read(io)
          raise FormatError, TOO_LARGE if io.is_a?(File) && io.size > Native::Profile::MAX_BYTES

          bytes = "".b
          while (chunk = io.read(CHUNK_BYTES))
            raise FormatError, TOO_LARGE if (bytes << chunk).bytesize > Native::Profile::MAX_BYTES
          end
          bytes
        rescue NoMemoryError
          raise FormatError, NO_ROOM
        end

        private

        def usable?(path, source) = path || source.respond_to?(:read)

        def bytes_of(path, source)
          path ? File.open(path, "rb") { |file| read(file) } : read(source)
        rescue SystemCallError, IOError => e
          raise Output::DENIED.include?(e.class) ? PermissionError : Error,
                "cannot read #{path || UNNAMED}: #{Output.cause(e)}"
        end
      end
    end
    private_constant :Input
  end
end

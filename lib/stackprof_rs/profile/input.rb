# frozen_string_literal: true

module StackprofRs
  class Profile
    # Reads a profile's file, and names it in any error.
    module Input
      CHUNK_BYTES = 1 << 20
      TOO_LARGE = "it is past the limit of 1 GiB"

      class << self
        def parse(source)
          Extension.ensure_supported
          path = File.path(source) if Output.path?(source)
          raise ArgumentError, "read needs a path or an IO, such as a StringIO" unless usable?(path, source)

          explaining(path || "the profile") do
            Native::Profile.parse(path ? File.open(path, "rb") { |file| read(file) } : read(source))
          end
        end

        private

        def usable?(path, source) = path || source.respond_to?(:read)

        # In chunks, because a pipe or a device has no size, and may have no end.
        def read(io)
          raise FormatError, TOO_LARGE if io.is_a?(File) && io.size > Native::Profile::MAX_BYTES

          bytes = "".b
          while (chunk = io.read(CHUNK_BYTES))
            raise FormatError, TOO_LARGE if (bytes << chunk).bytesize > Native::Profile::MAX_BYTES
          end
          bytes
        end

        def explaining(name)
          yield
        rescue FormatError => e
          raise FormatError, "cannot read #{name}: #{e.message}"
        rescue SystemCallError, IOError => e
          raise Output::DENIED.include?(e.class) ? PermissionError : Error, "cannot read #{name}: #{Output.cause(e)}"
        end
      end
    end
    private_constant :Input
  end
end

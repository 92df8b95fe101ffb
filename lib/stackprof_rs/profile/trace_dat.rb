# frozen_string_literal: true

module StackprofRs
  class Profile
    # A profile as trace-cmd's file, which can be too large to hold in memory.
    class TraceDat
      def initialize(native, version: 7, compression: nil, **unknown)
        raise ArgumentError, "the trace_dat format takes no #{unknown.keys.first} option" if unknown.any?

        @native = native
        @layout = [version, compress?(version, compression)]
        return if Native.timeline?(native)

        raise UnsupportedError, "the trace_dat format needs a timeline, and this profile has none; use .pb.gz or .html"
      end

      def to_s = Native.trace_dat(@native, *@layout)

      def write_to(file)
        errno = Native.write_trace_dat(@native, *@layout, file.path)
        raise SystemCallError.new(nil, errno) if errno
      end

      private

      def compress?(version, compression)
        raise ArgumentError, "version must be 7 or 6, not #{version.inspect}" unless version in 6 | 7

        choices = version == 7 ? %w[zstd none] : %w[none]
        return (compression&.to_s || choices.first) == "zstd" if compression.nil? || choices.include?(compression.to_s)

        raise ArgumentError, "in version #{version}, compression must be #{choices.join(" or ")}, " \
                             "not #{compression.inspect}"
      end
    end
    private_constant :TraceDat
  end
end

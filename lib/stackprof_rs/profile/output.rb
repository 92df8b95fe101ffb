# frozen_string_literal: true

module StackprofRs
  # Writes files so that each is whole or as it was.
  module Output
    DENIED = [Errno::EACCES, Errno::EPERM, Errno::EROFS].freeze

    class << self
      # Pathname has `write` and File has `to_path`, so neither tells the two apart.
      def path?(target) = target.is_a?(String) || (target.respond_to?(:to_path) && !target.respond_to?(:eof?))

      # `app.pb.gz` becomes `app.PID.pb.gz`.
      def for_process(path, pid)
        return path if special?(path)

        length = (Formats.extension(path) || File.extname(path)).bytesize
        stem = path.byteslice(0, path.bytesize - length)
        "#{stem}.#{pid}#{path.byteslice(stem.bytesize, length)}"
      end

      # Raises now what `write` would raise later.
      def check(path)
        Formats.writer(nil, path)
        explaining(path) { special?(path) ? check_replaceable(path) : beside(path) { nil } }
      end

      # `content` is bytes, or something that can also write itself to a file.
      def write(path, content, profile)
        explaining(path, profile) do
          next File.binwrite(path, content.to_s) if special?(path)

          beside(path) do |file, target|
            file.chmod(File.stat(target).mode) if File.exist?(target)
            content.is_a?(String) ? file.write(content) : content.write_to(file)
            file.fsync
            File.rename(file.path, target)
          end
        end
      end

      def write_io(io, bytes, profile)
        explaining(io.inspect, profile) do
          io.binmode if bytes.encoding == Encoding::BINARY && io.respond_to?(:binmode)
          io.write(bytes)
          io.flush if io.respond_to?(:flush)
        end
      end

      # The system's words for an error, without Ruby's " @ rb_sysopen - path".
      def cause(error) = error.is_a?(SystemCallError) ? SystemCallError.new(nil, error.errno).message : error.message

      private

      # A device or a pipe, which renaming would destroy.
      def special?(path) = File.exist?(path) && !File.file?(path)

      def check_replaceable(path)
        raise Errno::EISDIR if File.directory?(path)
        raise Errno::EACCES if File.exist?(path) && !File.writable?(path)
      end

      # Yields a new file in the folder of `path`, or of the file that it links to, and leaves nothing of it behind.
      def beside(path)
        check_replaceable(path)
        target = File.realdirpath(path)
        temporary = File.join(File.dirname(target), ".stackprof_rs.#{Random.urandom(8).unpack1("H*")}.tmp")
        Interrupts.ensuring(-> { remove(temporary) }) do
          File.open(temporary, "wbx") { |file| yield file, target }
        end
      end

      def remove(path)
        File.unlink(path)
      rescue SystemCallError
        nil
      end

      def explaining(name, profile = nil)
        yield
        nil
      rescue SystemCallError, IOError => e
        kind = DENIED.include?(e.class) ? PermissionError : SerializeError
        remedy = e.is_a?(Errno::ENOENT) ? "create its folder first" : "choose another place"
        raise kind.new("cannot write #{name}: #{cause(e)}; #{remedy}", profile:)
      end
    end
  end
  private_constant :Output
end

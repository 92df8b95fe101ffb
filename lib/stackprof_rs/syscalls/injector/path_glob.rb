# frozen_string_literal: true

module StackprofRs
  class Injector
    # Turns `path:` into globs for absolute paths, which is all that the extension compares.
    module PathGlob
      ALTERNATIVES = /\{([^{}]*,[^{}]*)\}/
      WILDCARD = /[*?\[\]]/
      MOST = 256

      class << self
        def absolute(path)
          texts = (path.is_a?(Array) ? path : [path]).map { |one| text(one) }
          unless texts.any? && texts.all?
            raise ArgumentError,
                  "path must be a glob or an Array of them, not #{path.inspect}"
          end

          alternatives(texts).flat_map { |glob| spellings(glob) }.uniq
        end

        private

        def text(path)
          return unless Output.path?(path) && !File.path(path).empty?

          String.new(File.path(path), encoding: Encoding::UTF_8).scrub { |bytes| "?" * bytes.bytesize }
        end

        def alternatives(globs)
          raise ArgumentError, "path must have at most #{MOST} alternatives" if globs.size > MOST

          expanded = globs.flat_map do |glob|
            match = ALTERNATIVES.match(glob)
            match ? match[1].split(",", -1).map { |choice| "#{match.pre_match}#{choice}#{match.post_match}" } : glob
          end
          expanded == globs ? globs : alternatives(expanded)
        end

        # A relative glob matches the end of a path. A descriptor's path has its links resolved, and a name's has not.
        def spellings(glob)
          from_here = glob.start_with?("/") ? glob : File.join(escape(Dir.pwd), glob)
          rooted = [File.absolute_path(from_here), resolved(glob)].compact
          glob.match?(%r{\A\.{0,2}/}) ? rooted : ["**/#{glob.chomp("/")}", *rooted.drop(1)]
        end

        def resolved(glob)
          parts = glob.split("/")
          parts.take_while { |part| !WILDCARD.match?(part) }.size.downto(1) do |count|
            start = parts.first(count).join("/")
            return File.join(escape(File.realpath(start)), *parts.drop(count)) if File.exist?(start)
          end
          nil
        end

        def escape(name) = text(name).gsub(/[*\[\]]/) { |wildcard| "[#{wildcard}]" }
      end
    end
    private_constant :PathGlob
  end
end

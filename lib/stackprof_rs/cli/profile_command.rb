# frozen_string_literal: true

require_relative "filter_flags"
require_relative "table_flags"
require_relative "time_range"

module StackprofRs
  module CLI
    # What the commands that work on saved profiles share. `-` is standard input, or standard output.
    class ProfileCommand < Command
      STREAM = "-"
      # Files are merged so many at a time, since each has its own copy of the names and stacks.
      BATCH = 64
      BINARY = %i[to_pprof to_trace_dat to_stackprof].freeze
      FILES = <<~TEXT
        A profile is any pprof file, folded stacks, StackProf dump, or JSON for speedscope or
        the Firefox Profiler, gzipped or not, a folder of them, or - for standard input.
        Text between slashes, as in --thread /puma/, is a regular expression.
      TEXT

      def initialize
        super
        @filters = FilterFlags.new
        @range = TimeRange.new
        # The writer's keywords.
        @options = {}
        @table = TableFlags.new(@options)
      end

      private

      def define_metric(parser)
        parser.on("-m", "--metric NAME", "What to show: cpu, wall, samples or another") { @options[:metric] = _1 }
      end

      def define_format(parser)
        parser.on("-f", "--format NAME", Formats::WRITERS.keys.join(", ")) { @format = _1 }
      end

      # The files and folders as one profile, filtered. A `side` of a comparison takes only its own.
      def read(*sources, side: nil)
        @range.forget_heap
        files = sources.flat_map { |source| folder?(source) ? @range.files_in(source) : [source] }
        name = sources.one? ? name_of(sources.first) : "these files"
        batches = in_batches(files) { |file| read_if_in_range(file, sources, side) }
        side&.check
        raise Error, "no profile in #{name} was taken #{@range}" if batches.empty?

        @filters.apply(sum(batches), name)
      end

      def folder?(source) = source != STREAM && File.directory?(source)

      def sum(profiles) = profiles.size > 1 ? combining { profiles.first.merge(profiles.drop(1)) } : profiles.first

      def read_if_in_range(file, named, side)
        profile = wanted_part(Profile.read(file == STREAM ? $stdin.binmode : file), file, side) or return
        named.include?(file) ? profile : @range.with_latest_heap(profile, file)
      rescue Error
        # A running exporter may have pruned it since the folder was listed.
        raise if named.include?(file) || File.exist?(file)
      end

      def wanted_part(profile, file, side)
        return unless @range.cover?(profile, name_of(file))

        side ? side.admit(profile) : profile
      end

      def name_of(file) = file == STREAM ? "standard input" : Text.scrubbed(file)

      # Files that do not fit together are no mistake in usage.
      def combining
        yield
      rescue ArgumentError => e
        raise Error, e.message
      end

      # The block reads a file, or gives nil.
      def in_batches(files)
        shown = files.size > 1 && terminal?($stderr)
        files.each.with_index(1).each_slice(BATCH).filter_map do |batch|
          sum(batch.filter_map do |file, number|
            $stderr.write("\rReading file #{number} of #{files.size}") if shown
            yield file
          end)
        end
      ensure
        $stderr.write("\r\e[K") if shown
      end

      def terminal?(io) = io.tty? && ENV.fetch("TERM", nil) != "dumb"

      def color? = terminal?($stdout) && ENV.fetch("NO_COLOR", "").empty?

      def print_text(text)
        $stdout.sync = true
        $stdout.write(text)
      rescue Errno::EPIPE
        # The reader has seen enough.
        nil
      rescue SystemCallError => e
        raise Error, "cannot write to standard output: #{Output.cause(e)}"
      end

      # Before any work is done. Unlike `Profile#write`, it does not take a name such as x.svg to mean pprof.
      def check_target(target)
        unless @format || names_a_format?(target)
          raise ArgumentError, "the name #{target} gives no format; use --format, or one of " \
                               "#{Formats.writable_extensions.sort.join(" ")}"
        end
        return unless BINARY.include?(Formats.writer(@format, target)) && target == STREAM && $stdout.tty?

        raise ArgumentError, "#{@format} is binary; send it to a file or a pipe"
      end

      def names_a_format?(target)
        target != STREAM && (Formats.extension(target) || ["", ".pb", ".prof"].include?(File.extname(target)))
      end

      def write(profile, target, title, options = @options)
        options = { title:, **options } if Formats.writer(@format, target) == :to_html
        $stdout.sync = true
        profile.write(target == STREAM ? $stdout : target, format: @format, **options)
      rescue SerializeError => e
        raise unless e.cause.is_a?(Errno::EPIPE)
      end

      def title_of(files) = File.basename(name_of(files.first)) + (files.size > 1 ? " and #{files.size - 1} more" : "")
    end
  end
end

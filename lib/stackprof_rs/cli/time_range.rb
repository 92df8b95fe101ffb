# frozen_string_literal: true

require_relative "../profile/folder"

module StackprofRs
  module CLI
    # `--since` and `--until`, and folders as the profiles in them. A profile counts whole if any of it is in the range.
    class TimeRange
      HOUR = 3600
      DAY = 24 * HOUR
      MOMENT = /\A(?:(\d{4})-(\d\d)-(\d\d))?(?:[T ]?(\d\d?):(\d\d)(?::(\d\d)(?:\.\d+)?)?)? ?(Z|UTC|[+-]\d\d:?\d\d)?\z/

      class << self
        # So long ago, or a date and a time of day, of which either may be left out.
        def moment(text, flag)
          ago = text.end_with?("d") ? Duration.parse(text.chop)&.*(DAY) : text[/[a-z]\z/] && Duration.parse(text)
          (ago ? Time.now - ago : on_calendar(text)) or
            raise ArgumentError, "#{flag} takes 30m, 2h, 1d, 14:05 or 2025-06-01T14:05Z, not #{text.inspect}"
        end

        private

        def on_calendar(text)
          *fields, zone = MOMENT.match(text)&.captures
          return if fields.none?

          numbers = fields.map(&:to_i)
          date = fields.first ? numbers.first(3) : Time.now(in: zone).to_a.values_at(5, 4, 3)
          Time.new(*date, *numbers.last(3), zone).then { |time| time if time.day == date.last }
        rescue ArgumentError
          nil
        end
      end

      def initialize
        @since = @until = @heap_at = nil
      end

      def define(parser)
        parser.on("--since TIME", "Only profiles from then on: 30m (ago), 14:05, 2025-06-01T14:05Z") do |text|
          @since = TimeRange.moment(text.scrub, "--since")
        end
        parser.on("--until TIME", "Only profiles up to then") { @until = TimeRange.moment(_1.scrub, "--until") }
      end

      # The files that may be in the range, newest first. A stored window is named within an hour of its end.
      def files_in(folder)
        names = Dir.children(folder).select { |name| !name.start_with?(".") && stored_format?(name) }.sort.reverse
        raise Error, "there is no .pb.gz, .pprof, .folded or .dump file directly in #{folder}" if names.empty?

        names.reject { |name| too_early?(name) }.map { |name| File.join(folder, name) }
      rescue SystemCallError => e
        raise Error, "cannot read #{folder}: #{Output.cause(e)}"
      end

      def cover?(profile, name)
        return true unless @since || @until

        start = profile.started_at
        raise Error, "#{name} does not say when it was taken; leave out --since and --until" unless start

        (!@since || start + profile.duration.to_f > @since) && (!@until || start < @until)
      end

      # Live objects are a level, so of the stored windows only one from each process may count them: the one that was
      # open during the newest.
      def with_latest_heap(profile, file)
        start = profile.started_at
        return profile unless start && profile.total(:inuse_objects) && id_of(File.basename(file))

        @heap_at ||= start + (profile.duration / 2)
        (start..(start + profile.duration)).cover?(@heap_at) ? profile : profile.send(:without_heap)
      end

      def forget_heap = @heap_at = nil

      def to_s = [("since #{@since}" if @since), ("until #{@until}" if @until)].compact.join(" and ")

      private

      def stored_format?(name) = %i[pprof folded stackprof].include?(Formats::EXTENSIONS[Formats.extension(name)])

      def id_of(name) = name.b.delete_suffix(Folder::EXTENSION)[Folder::ID]

      def too_early?(name) = @since && id_of(name)&.<(Folder.stamp(@since - HOUR))
    end
  end
end

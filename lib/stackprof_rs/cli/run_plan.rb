# frozen_string_literal: true

module StackprofRs
  module CLI
    # What `run` tells the processes under it, through the environment, and they it, through a folder.
    class RunPlan
      VARIABLE = "STACKPROF_RS_RUN"
      # The threshold in seconds, then the patterns. None has a space.
      WITHIN_VARIABLE = "STACKPROF_RS_RUN_WITHIN"
      SAMPLING = Options::SAMPLING.names.freeze

      # The variable is a list of hex fields: the output, the folder, each option's text, then metadata pairs.
      def self.from_environment
        fields = ENV.fetch(VARIABLE, "").split(",", -1).map { |hex| [hex].pack("H*").force_encoding(Encoding::UTF_8) }
        out, folder = fields.shift(2)
        return unless out && folder

        given = SAMPLING.zip(fields.shift(SAMPLING.size)).reject { |_, text| text.empty? }
        options = given.to_h { |name, text| [name, Options::SAMPLING.type(name).parse(text)] }
        new(out, folder, { **options, metadata: fields.each_slice(2).to_h }, within_from_environment)
      end

      def self.within_from_environment
        seconds, *patterns = String.new(ENV.fetch(WITHIN_VARIABLE, ""), encoding: Encoding::UTF_8).split
        seconds && [Float(seconds), *patterns]
      end
      private_class_method :within_from_environment

      # `within` is nil, or the threshold and then the patterns.
      attr_reader :options, :within

      def initialize(out, folder, options, within)
        @within = within
        @out = out
        @folder = folder
        @options = options
      end

      def to_environment
        texts = options.values_at(*SAMPLING).map { |value| Array(value).join(",") }
        fields = [@out, @folder, *texts, *options[:metadata].to_a.flatten]
        { VARIABLE => fields.map { |field| field.to_s.unpack1("H*") }.join(","), WITHIN_VARIABLE => within&.join(" ") }
      end

      # The first Ruby process gets the file's plain name, and keeps it through `exec`.
      def claim
        link = File.join(@folder, "first")
        File.symlink(Process.pid.to_s, link) unless File.symlink?(link)
        @first_pid = File.readlink(link).to_i
      rescue SystemCallError
        # Another process won, or `run` has ended and this one has outlived it.
        @first_pid = nil
      end

      def write(profile)
        path = Process.pid == @first_pid ? @out : Output.for_process(@out, Process.pid)
        profile.write(path)
        File.binwrite(list, "#{profile.total(within ? :wall : :cpu).to_i} #{path}\0", mode: "a")
      rescue SystemCallError
        nil
      end

      # Each file's path, with how busy its process was: its CPU time, or the time of its slow calls.
      def written
        entries = File.exist?(list) ? File.binread(list).split("\0") : []
        entries.to_h { |entry| [entry.partition(" ").last, entry.to_i] }
      end

      def note_spring
        File.write(spring_note, "")
      rescue SystemCallError
        nil
      end

      def spring? = File.exist?(spring_note)

      # Whether `run` has ended.
      def over? = !File.directory?(@folder)

      private

      def spring_note = File.join(@folder, "spring")

      def list = File.join(@folder, "written")
    end
  end
end

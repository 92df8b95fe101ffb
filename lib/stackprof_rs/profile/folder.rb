# frozen_string_literal: true

require "fileutils"

module StackprofRs
  # Profiles whose names sort by age, in a folder that several processes write and prune. Other files are left alone.
  class Folder
    ID = /\A\d{8}T\d{6}-\d{6}-\h{8}\z/
    EXTENSION = ".pb.gz"

    class << self
      def new_id = "#{stamp(Clock.time)}-#{Random.urandom(4).unpack1("H*")}"

      # Sorts before every id that is made after `time`.
      def stamp(time) = time.getutc.strftime("%Y%m%dT%H%M%S-%6N")

      # The second in which an id was made. Nil if its digits are no date.
      def time_of(id)
        Time.utc(*id.unpack("a4a2a2xa2a2a2"))
      rescue ArgumentError
        nil
      end
    end

    attr_reader :path

    def initialize(path)
      @path = path
    end

    # Newest first.
    def ids
      names = Dir.children(path).map(&:b).select { |name| name.end_with?(EXTENSION) }
      names.map { |name| name.delete_suffix(EXTENSION) }.grep(ID).sort.reverse
    rescue Errno::ENOENT, Errno::ENOTDIR
      []
    end

    # Nil for anything but an id, so that a visitor cannot name a path.
    def file(id) = (File.join(path, "#{id}#{EXTENSION}") if ID.match?(id.b))

    # Nil if it has been pruned, or is damaged.
    def read(id)
      file(id)&.then { |name| Profile.read(name) if File.file?(name) }
    rescue Error, ArgumentError => e
      Log.seldom("cannot read a stored profile", e) if File.exist?(file(id))
    end

    private

    def put(id, bytes)
      FileUtils.mkdir_p(path)
      file(id).tap { |name| Output.write(name, bytes, nil) }
    end

    def prune(count, bytes, oldest = "")
      total = 0
      ids.each_with_index do |id, index|
        total += File.size?(file(id)).to_i
        FileUtils.rm_f(file(id)) if index >= count || total > bytes || id < oldest
      end
    end
  end
  private_constant :Folder
end

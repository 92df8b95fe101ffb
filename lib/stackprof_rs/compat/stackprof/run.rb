# frozen_string_literal: true

module StackprofRs
  # What StackProf gathers from one `results` to the next, over any number of starts and stops.
  class StackProfRun
    METRICS = { wall: "wall", cpu: "cpu", object: "alloc_objects", custom: "samples" }.freeze
    OWN_FOLDER = "#{File.realpath(__dir__)}/".freeze

    # The options of one start, refused in StackProf's words.
    Settings = Struct.new(:mode, :interval, :out, :raw, :aggregate, :ignore_gc, :metadata) do
      def self.of(options)
        mode = options[:mode] || :wall
        metadata = options[:metadata] || {}
        raise ArgumentError, "metadata should be a hash" unless metadata.is_a?(Hash)
        raise ArgumentError, "unknown profiler mode" unless METRICS.key?(mode)

        new(mode, interval_of(mode, options[:interval]), options[:out], options[:raw] ? true : false,
            options[:aggregate] != false, options[:ignore_gc] ? true : false, metadata)
      end

      def self.interval_of(mode, given)
        given ||= mode == :object ? 1 : 1000
        raise TypeError, "no implicit conversion of #{given.class} into Integer" unless given.respond_to?(:to_int)
        unless given.to_int.between?(1, 999_999)
          raise ArgumentError, "interval is a number of microseconds between 1 and 1 million"
        end

        given unless mode == :custom
      end

      # In wall mode StackProf follows the thread that started it.
      def sampling
        return { allocations: :exact, frequency: 1 } if mode == :object

        { frequency: (1e6 / interval.to_int).clamp(1, 10_000), threads: mode == :wall ? :current : :all }
      end
    end

    # A forked child is not being profiled.
    module Forks
      def _fork = super.tap { |pid| StackProfRun.latest&.stop if pid.zero? }

      def daemon(...) = super.tap { StackProfRun.latest&.stop }
    end

    class << self
      attr_accessor :latest
    end

    attr_reader :by_hand

    def initialize
      Extension.ensure_measurable
      @by_hand = Native::StackProf.new
      @subscription = @settings = nil
      @running = false
      Process.singleton_class.prepend(Forks) unless StackProfRun.latest
      StackProfRun.latest = self
    end

    def running? = @running

    def out = @settings&.out

    # Samples of different modes cannot be added up.
    def continues?(settings) = settings.mode == @settings&.mode

    def start(settings)
      unless settings.mode == :custom
        options = Options.new(settings.sampling)
        options.start(@subscription ||= Native::Subscription.new(true, true))
      end
      @settings = settings
      @running = true
    end

    def stop
      @running = false
      @subscription&.stop
      true
    end

    # The bytes come from the extension, not from a file.
    def results
      return unless @settings

      mode, interval, _, *switches, metadata = @settings.to_a
      sampled = @subscription&.finish({}, nil)
      @subscription = nil
      bytes = @by_hand.dump(sampled, [METRICS[mode], interval&.to_int || 1, *switches], OWN_FOLDER)
      Marshal.load(bytes).merge!(mode:, interval:, metadata:) # rubocop:disable Security/MarshalLoad
    end

    def write(target)
      data = results or return
      file = target.respond_to?(:to_io) ? target.to_io : File.open(target, "wb")
      Marshal.dump(data, file)
      file.tap(&:flush)
    end
  end
  private_constant :StackProfRun
end

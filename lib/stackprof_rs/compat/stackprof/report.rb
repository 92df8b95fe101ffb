# frozen_string_literal: true

require "json"
require_relative "../../stackprof"

module StackProf
  # Prints a result Hash in the forms that the stackprof command has.
  class Report
    # Only now, or opening the class there would set off its autoload.
    %w[flame_graphs graphs sum tables].each { |part| require_relative "report/#{part}" }
    include FlameGraphs
    include Graphs
    include Tables
    private_constant :FlameGraphs, :Graphs, :Sum, :Tables

    # The keys of a dump are Symbols, but for ids and line numbers.
    ID = /\A\d{1,20}\z/
    private_constant :ID

    class << self
      # Takes Marshal or JSON. Only plain data is read.
      def from_file(file)
        StackprofRs.const_get(:Extension).ensure_supported
        bytes = File.open(file, "rb") { |io| StackprofRs::Profile.const_get(:Input).read(io) }
        bytes.start_with?("\x04\x08") ? from_marshal(bytes) : from_json_text(bytes)
      rescue StackprofRs::FormatError => e
        raise StackprofRs::FormatError, "cannot read the dump: #{e.message}"
      end

      def from_json(json) = new(parse_json(json))

      def parse_json(json) = with_keys(json)

      private

      def from_marshal(bytes)
        data = with_keys(native.plain_data(bytes))
        # Plain data has no Symbols, and a result's mode is one.
        new(data[:frames] ? { **data, mode: data[:mode]&.to_sym } : data)
      end

      def from_json_text(bytes)
        native.check_size(bytes)
        from_json(JSON.parse(bytes, max_nesting: 64))
      end

      def native = StackprofRs.const_get(:Native)::StackProf

      def with_keys(data)
        return data unless data.is_a?(Hash)

        data.to_h { |key, value| [ID.match?(key.to_s) ? key.to_s.to_i : key.to_sym, with_keys(value)] }
      end
    end

    attr_reader :data

    def initialize(data)
      @data = data
    end

    def version = data[:version]

    def modeline = "#{data[:mode]}(#{data[:interval]})"

    def overall_samples = data[:samples]

    def max_samples = data[:frames].each_value.map { |frame| frame[:samples] }.max

    # By id, those with most samples first.
    def frames(sort_by_total = false) # rubocop:disable Style/OptionalBooleanParameter
      data[:frames].sort_by { |_, frame| -frame[sort_by_total ? :total_samples : :samples] }.to_h
    end

    # Each file's lines, with their total and own samples.
    def files
      data[:frames].each_value.with_object({}) do |frame, files|
        next unless frame[:file] && frame[:lines]

        files[frame[:file]] = Sum.counts(files[frame[:file]], frame[:lines])
      end
    end

    def +(other)
      raise ArgumentError, "cannot combine #{other.class}" unless other.is_a?(Report)
      raise ArgumentError, "cannot combine #{modeline} with #{other.modeline}" if modeline != other.modeline
      raise ArgumentError, "cannot combine v#{version} with v#{other.version}" if version != other.version

      self.class.new(Sum.of(data, other.data))
    end

    def print_debug = pp(data)

    def print_dump(out = $stdout) = out.write(Marshal.dump(data))

    def print_json(out = $stdout) = out.puts(JSON.generate(data, max_nesting: false))

    private

    def percent(count, whole = overall_samples) = whole.zero? ? 0.0 : 100.0 * count / whole
  end
end

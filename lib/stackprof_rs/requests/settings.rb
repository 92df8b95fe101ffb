# frozen_string_literal: true

module StackprofRs
  module Requests
    # The options of Middleware and JobMiddleware, checked. STACKPROF_RS_ and an option's name gives its default.
    class Settings
      DEFAULTS = {
        slower_than: 0.5, path: "tmp/profiles", keep: 200, max_bytes: 256 << 20, max_per_minute: 120, ignore: [].freeze,
        on_capture: nil, spans: true, counters: false, mount_at: "/profiler", authorize: nil,
        allocations: false, heap: false, frequency: 250, signals: true, max_depth: 2048, max_memory: 4 << 20,
        native: false, scheduler: false, kernel_events: [].freeze
      }.freeze
      MEMORY = %i[allocations heap].freeze
      COUNT = ["a positive Integer", ->(v) { v.is_a?(Integer) && v.positive? }].freeze
      CALLABLE = ["something that responds to call, or nil", ->(v) { v.nil? || v.respond_to?(:call) }].freeze
      RULES = {
        **Options::RULES.slice(*Watcher::OPTIONS, *MEMORY),
        slower_than: ["seconds, or something that responds to call", ->(v) { v.respond_to?(:call) || Duration.ns(v) }],
        path: ["a folder's path", ->(v) { Output.path?(v) && !File.path(v).empty? }],
        keep: COUNT, max_bytes: COUNT, max_per_minute: COUNT, on_capture: CALLABLE, authorize: CALLABLE,
        spans: Options::RULES[:signals], counters: Options::RULES[:signals],
        ignore: ["an Array of Strings, Regexps and callables",
                 ->(v) { Array(v).all? { _1.is_a?(String) || _1.is_a?(Regexp) || _1.respond_to?(:call) } }],
        mount_at: [%(a path such as "/profiler", or nil),
                   ->(v) { !v || (v.is_a?(String) && v.match?(%r{\A(/[^/?#]+)+/?\z})) }]
      }.freeze
      # Each is read like the flag of `run` that is named.
      FROM_ENVIRONMENT = { keep: :max_depth, max_per_minute: :max_depth, max_bytes: :max_memory, spans: :signals,
                           counters: :signals, **(Watcher::OPTIONS + MEMORY).to_h { [_1, _1] } }.freeze

      attr_reader(*DEFAULTS.keys)

      def initialize(given)
        values = { **DEFAULTS, **from_environment, **given }
        values.each { |name, value| instance_variable_set(:"@#{check(name, value)}", value) }
        # Made absolute now, because the program may change its folder.
        @path = File.absolute_path(@path)
        @mount_at = @mount_at ? @mount_at.chomp("/") : nil
        @ignore = Array(@ignore)
        @slower_than_ns = Duration.ns(@slower_than)
      end

      def sampling = { frequency:, signals:, max_depth:, max_memory:, native: }

      # Those of the timeline's options that this process allows. The app runs all the same.
      def kernel
        @kernel ||= { scheduler:, kernel_events: }.select do |name, wanted|
          Options.new({ name => wanted })
        rescue Error, ArgumentError => e
          Log.error(e.message)
        end
      end

      # Those of the memory options that are on and that this process allows. The app runs all the same.
      def memory
        { allocations:, heap: }.select do |name, wanted|
          obstacle = wanted && MemorySupport.obstacles[name]
          obstacle ? Log.seldom("#{name} cannot be profiled here: #{obstacle}") : wanted
        end
      end

      # What the sampler should be ready for, where the threshold is known only afterwards.
      def usual_threshold_ns = @slower_than_ns || Duration.ns(DEFAULTS[:slower_than])

      # The block gives what a callable is asked about. Its nil or false means never.
      def threshold_ns
        return @slower_than_ns if @slower_than_ns

        Log.rescuing("slower_than failed") do
          seconds = slower_than.call(yield)
          seconds ? Duration.ns!(seconds, "what slower_than returns") : Duration::FOR_EVER_NS
        end || usual_threshold_ns
      end

      # A String also matches the paths under it.
      def ignore?(text)
        ignore.any? do |rule|
          case rule
          when String then under?(text, rule)
          when Regexp then rule.match?(text)
          else rule.call(yield)
          end
        end
      end

      private

      def under?(path, rule) = path.start_with?(rule) && (rule.end_with?("/") || [nil, "/"].include?(path[rule.size]))

      def check(name, value)
        accepts, test = RULES.fetch(name) do
          raise ArgumentError, "unknown option #{name.inspect}; the options are #{DEFAULTS.keys.join(", ")}"
        end
        test.call(value) ? name : raise(ArgumentError, "#{name} must be #{accepts}, not #{value.inspect}")
      end

      def from_environment
        names = [:slower_than, :path, :mount_at, *FROM_ENVIRONMENT.keys]
        texts = names.to_h { |name| [name, ENV.fetch("STACKPROF_RS_#{name.upcase}", "")] }
        texts.reject { |_, text| text.empty? }.to_h do |name, text|
          next [name, Duration.parse(text) || text] if name == :slower_than

          [name, FROM_ENVIRONMENT.key?(name) ? OptionText.parse(FROM_ENVIRONMENT[name], text) : text]
        end
      end
    end
  end
end

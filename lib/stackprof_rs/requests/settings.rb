# frozen_string_literal: true

module StackprofRs
  module Requests
    # The options of Middleware and JobMiddleware, checked. STACKPROF_RS_ and an option's name gives its default.
    class Settings
      THRESHOLD = Config::Type.new(
        "seconds, or something that responds to call", parse: Config::Parse::SECONDS
      ) { _1.respond_to?(:call) || Duration.ns(_1) }
      FOLDER = Config::Type.new("a folder's path", parse: Config::Parse::TEXT) do |value|
        Output.path?(value) && !File.path(value).empty?
      end
      IGNORE_RULES = Config::Type.new("an Array of Strings, Regexps and callables") do |value|
        Array(value).all? { _1.is_a?(String) || _1.is_a?(Regexp) || _1.respond_to?(:call) }
      end
      MOUNT_POINT = Config::Type.new(%(a path such as "/profiler", or nil), parse: Config::Parse::TEXT) do |value|
        !value || (value.is_a?(String) && value.match?(%r{\A(/[^/?#]+)+/?\z}))
      end

      SCHEMA = Config::Schema.new(
        slower_than: THRESHOLD.default(0.5),
        path: FOLDER.default("tmp/profiles"),
        keep: Config::COUNT.default(200),
        max_bytes: Config::SIZE.default(256 << 20),
        max_per_minute: Config::COUNT.default(120),
        ignore: IGNORE_RULES.default([]),
        on_capture: Config::CALLABLE.default(nil),
        spans: Config::BOOLEAN.default(true),
        queue_time: Config::BOOLEAN.default(true),
        server_timing: Config::BOOLEAN.default(false),
        listen: Config::BOOLEAN.default(true),
        counters: Config::BOOLEAN.default(false),
        mount_at: MOUNT_POINT.default("/profiler"),
        authorize: Config::CALLABLE.default(nil),
        background_frequency: Options::FREQUENCY.default(19),
        **Options::SCHEMA.share(:allocations, :heap, *Watcher::OPTIONS, frequency: 250, max_memory: 4 << 20)
      )

      attr_reader(*SCHEMA.names)

      def self.development? = defined?(::Rails.env) ? ::Rails.env.development? : false

      def initialize(given)
        values = SCHEMA.resolve({ server_timing: Settings.development?, **SCHEMA.from_environment, **given })
        values.each { |name, value| instance_variable_set(:"@#{name}", value) }
        # Made absolute now, because the program may change its folder.
        @path = File.absolute_path(@path)
        @mount_at = @mount_at ? @mount_at.chomp("/") : nil
        @ignore = Array(@ignore)
        @slower_than_ns = Duration.ns(@slower_than)
      end

      def sampling = { frequency:, signals:, max_depth:, max_memory:, native: }

      # What the extension needs to run a request without Ruby.
      def rules
        { threshold_ns: @slower_than_ns, usual_threshold_ns:, mount_at:, spans:, queue_time:, max_per_minute:,
          ignored_paths: ignore.grep(String), needs_ruby: needs_ruby?, path:,
          max_bytes: [max_bytes, Options::MOST_BYTES].min }
      end

      # The timeline's options that this process allows. The app runs even if some are refused.
      def kernel
        @kernel ||= { scheduler:, kernel_events: }.select do |name, wanted|
          Options.new({ name => wanted })
        rescue Error, ArgumentError => e
          Log.error(e.message)
        end
      end

      # The memory options that are on and that this process allows. The app runs even if some are refused.
      def memory
        { allocations:, heap: }.select do |name, wanted|
          obstacle = wanted && MemorySupport.obstacles[name]
          obstacle ? Log.seldom("#{name} cannot be profiled here: #{obstacle}") : wanted
        end
      end

      # For where a callable fails.
      def usual_threshold_ns = @slower_than_ns || Duration.ns(SCHEMA.defaults[:slower_than])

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

      def needs_ruby? = counters || server_timing || !@slower_than_ns || !ignore.all?(String)

      def under?(path, rule) = path.start_with?(rule) && (rule.end_with?("/") || [nil, "/"].include?(path[rule.size]))
    end
  end
end

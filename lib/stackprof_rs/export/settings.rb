# frozen_string_literal: true

require "etc"

module StackprofRs
  module Export
    # The options of `continuous`, checked. STACKPROF_RS_ and an option's name gives its default.
    class Settings
      DEFAULTS = {
        to: "tmp/profiles/continuous", service: nil, version: nil, every: 15, labels: {}.freeze, headers: {}.freeze,
        tenant: nil, ca_file: nil, max_bytes: 256 << 20, budget: 0.01, frequency: 99, allocations: false, heap: false,
        signals: true, max_depth: 990, max_memory: 32 << 20, metadata: {}.freeze
      }.freeze
      # Their values are never shown.
      SECRET = %i[to headers tenant].freeze
      LABEL_NAME = /\A(?!__|service(_name)?\z)[a-zA-Z_]\w*\z/
      HEADER = /\A[\w!\#$%&'*+.^`|~-]+\n[\t -~]*\z/
      URL = %r{\Ahttps?://}i
      # Empty, another kind of URL, or a server without one.
      NOT_A_FOLDER = %r{\A\z|://|\A[\w.-]+:\d+\z}
      SWITCH = Options::RULES[:signals]
      RULES = {
        **Options::RULES.slice(:frequency, :signals, :max_depth, :max_memory, :metadata),
        to: ["a folder's path, or an http:// or https:// URL",
             ->(v) { URL.match?(v.to_s.b) || (Output.path?(v) && !NOT_A_FOLDER.match?(File.path(v).b)) }],
        service: ["a name of letters, digits and _ . - /", ->(v) { v.nil? || v.to_s.b.match?(%r{\A[\w./-]+\z}) }],
        version: ["text", ->(_) { true }],
        every: ["seconds, from 0.01 to 1800", ->(v) { Duration.ns(v)&.between?(1e7, 1.8e12) }],
        labels: ["a Hash whose names are letters, digits and _, and not service (in the environment: a=1,b=2)",
                 ->(v) { v.is_a?(Hash) && v.each_key.all? { LABEL_NAME.match?(_1.to_s.b) } }],
        headers: ["a Hash of HTTP headers, each one line of ASCII (in the environment: Name=value,Other=value)",
                  ->(v) { v.is_a?(Hash) && v.all? { |name, value| HEADER.match?("#{name}\n#{value}".b) } }],
        tenant: ["one line of ASCII", ->(v) { v.to_s.b.match?(/\A[ -~]*\z/) }],
        ca_file: Options::RULES[:out], max_bytes: Requests::Settings::COUNT, allocations: SWITCH, heap: SWITCH,
        budget: ["a share above 0 and up to 1, such as 0.01",
                 ->(v) { v.is_a?(Numeric) && v.real? && v > 1e-9 && v <= 1 }]
      }.freeze
      # Each is read like the flag of `run` that is named.
      LIKE_FLAGS = { max_bytes: :max_memory, allocations: :signals, heap: :signals, budget: :frequency,
                     **%i[frequency signals max_depth max_memory].to_h { [_1, _1] } }.freeze

      class << self
        def from_environment
          texts = (DEFAULTS.keys - [:metadata]).to_h { |name| [name, ENV.fetch("STACKPROF_RS_#{name.upcase}", "")] }
          texts.transform_values! { |text| text.scrub.strip }
          texts.reject { |_, text| text.empty? }.to_h { |name, text| [name, parse(name, text)] }
        end

        private

        # Text that means nothing comes back as it is, to be refused by name.
        def parse(name, text)
          case name
          when :every then Duration.parse(text) || text
          when :labels, :headers then pairs(text) || text
          else LIKE_FLAGS.key?(name) ? OptionText.parse(LIKE_FLAGS[name], text) : text
          end
        end

        def pairs(text)
          pairs = text.split(",").map { |pair| pair.split("=", 2).map(&:strip) }
          pairs.to_h if pairs.all? { |pair| pair.size == 2 }
        end
      end

      attr_reader :to, :service, :every, :labels, :headers, :tenant, :ca_file, :max_bytes, :budget

      def initialize(given)
        @values = { **DEFAULTS, **Settings.from_environment, **given.compact }.each { |name, value| check(name, value) }
        @to, @ca_file, @max_bytes, @budget, @frequency = @values.values_at(*%i[to ca_file max_bytes budget frequency])
        @service = Text.of(@values[:service] || program_name)
        @every = @values[:every].to_f
        @tenant = @values[:tenant]&.to_s
        @headers = Text.pairs(@values[:headers]).transform_keys(&:downcase).compact
        @labels = all_labels
      end

      def url = (to.to_s if URL.match?(to.to_s.b))

      def types = { alloc_samples_enabled: @values[:allocations], heap_samples_enabled: @values[:heap] }

      # A new rate takes a new start, which forgets the live objects.
      def frequencies = (@values[:heap] ? @frequency : 1)..@frequency

      def sampling = @values.slice(:signals, :max_depth, :max_memory, :metadata)

      def inspect = "#<#{self.class}>"

      private

      def program_name = File.basename($PROGRAM_NAME.b, ".rb")[/\w[\w.-]*/] || "ruby"

      def all_labels
        usual = Text.pairs({ host: Etc.uname[:nodename], version: @values[:version] }).compact
        Labels.merge(usual, @values[:labels], {}).reject { |_, value| value.empty? }
      end

      def check(name, value)
        accepts, test = RULES.fetch(name) do
          raise ArgumentError, "unknown option #{name.inspect}; the options are #{DEFAULTS.keys.join(", ")}"
        end
        return if test.call(value)

        raise ArgumentError, "#{name} must be #{accepts}#{", not #{value.inspect}" unless SECRET.include?(name)}"
      end
    end
  end
end

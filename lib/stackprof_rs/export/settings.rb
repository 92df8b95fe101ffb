# frozen_string_literal: true

require "etc"

module StackprofRs
  module Export
    # The options of `continuous`, checked. STACKPROF_RS_ and an option's name gives its default.
    class Settings
      LABEL_NAME = /\A(?!__|service(_name)?\z)[a-zA-Z_]\w*\z/
      HEADER = /\A[\w!\#$%&'*+.^`|~-]+\n[\t -~]*\z/
      URL = %r{\Ahttps?://}i
      # Empty, another kind of URL, or a server without one.
      NOT_A_FOLDER = %r{\A\z|://|\A[\w.-]+:\d+\z}

      DESTINATION = Config::Type.new(
        "a folder's path, or an http:// or https:// URL", parse: Config::Parse::TEXT, secret: true
      ) { URL.match?(_1.to_s.b) || (Output.path?(_1) && !NOT_A_FOLDER.match?(File.path(_1).b)) }
      SERVICE = Config::Type.new("a name of letters, digits and _ . - /", parse: Config::Parse::TEXT) do |value|
        value.nil? || value.to_s.b.match?(%r{\A[\w./-]+\z})
      end
      TEXT = Config::Type.new("text", parse: Config::Parse::TEXT) { true }
      INTERVAL = Config::Type.new("seconds, from 0.01 to 1800", parse: Config::Parse::SECONDS) do |value|
        Duration.ns(value)&.between?(1e7, 1.8e12)
      end
      LABELS = Config::Type.new(
        "a Hash whose names are letters, digits and _, and not service (in the environment: a=1,b=2)",
        parse: Config::Parse::PAIRS
      ) { |value| value.is_a?(Hash) && value.each_key.all? { LABEL_NAME.match?(_1.to_s.b) } }
      HEADERS = Config::Type.new(
        "a Hash of HTTP headers, each one line of ASCII (in the environment: Name=value,Other=value)",
        parse: Config::Parse::PAIRS, secret: true
      ) { |value| value.is_a?(Hash) && value.all? { |name, text| HEADER.match?("#{name}\n#{text}".b) } }
      TENANT = Config::Type.new("one line of ASCII", parse: Config::Parse::TEXT, secret: true) do |value|
        value.to_s.b.match?(/\A[ -~]*\z/)
      end
      SHARE = Config::Type.new("a share above 0 and up to 1, such as 0.01", parse: Config::Parse::NUMBER) do |value|
        value.is_a?(Numeric) && value.real? && value > 1e-9 && value <= 1
      end

      SCHEMA = Config::Schema.new(
        to: DESTINATION.default("tmp/profiles/continuous"),
        service: SERVICE.default(nil),
        version: TEXT.default(nil),
        every: INTERVAL.default(15),
        labels: LABELS.default({}),
        headers: HEADERS.default({}),
        tenant: TENANT.default(nil),
        ca_file: Config::PATH.default(nil),
        max_bytes: Config::SIZE.default(256 << 20),
        budget: SHARE.default(0.01),
        frequency: Options::FREQUENCY.default(99),
        allocations: Config::BOOLEAN.default(false),
        heap: Config::BOOLEAN.default(false),
        listen: Config::BOOLEAN.default(true),
        **Options::SCHEMA.share(:signals, :max_depth, :max_memory, :metadata, max_depth: 990, max_memory: 32 << 20)
      )

      # A value that comes from a file of secrets often ends in a newline.
      def self.from_environment = SCHEMA.from_environment { |text| text.scrub.strip }

      attr_reader :to, :service, :every, :labels, :headers, :tenant, :ca_file, :max_bytes, :budget

      def initialize(given)
        @values = SCHEMA.resolve({ **Settings.from_environment, **given.compact })
        @to, @ca_file, @max_bytes, @budget, @frequency = @values.values_at(*%i[to ca_file max_bytes budget frequency])
        @service = Text.of(@values[:service] || program_name)
        @every = @values[:every].to_f
        @tenant = @values[:tenant]&.to_s
        @headers = Text.pairs(@values[:headers]).transform_keys(&:downcase).compact
        @labels = all_labels
      end

      def listen? = @values[:listen]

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
    end
  end
end

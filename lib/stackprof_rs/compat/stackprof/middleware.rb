# frozen_string_literal: true

require "fileutils"
require_relative "../../stackprof"

module StackProf
  # Profiles requests while `enabled`, and saves a dump after every `save_every` of them. Its settings are the class's.
  class Middleware
    DEFAULTS = { enabled: nil, mode: :cpu, interval: 1000, raw: false, path: "tmp/" }.freeze
    private_constant :DEFAULTS

    class << self
      attr_accessor :enabled, :mode, :interval, :raw, :path, :metadata

      def enabled?(env) = enabled.respond_to?(:call) ? enabled.call(env) : enabled

      # Returns the file's name, or nil if there are no samples. A path that ends in a slash is a folder.
      def save
        results = StackProf.results or return
        file = path.to_s
        if file.end_with?("/")
          file += "stackprof-#{results[:mode]}-#{Process.pid}-#{StackprofRs.const_get(:Clock).time.to_i}.dump"
        end
        FileUtils.mkdir_p(File.dirname(file))
        File.binwrite(file, Marshal.dump(results))
        File.basename(file)
      end
    end

    def initialize(app, options = {})
      @app = app
      @save_every = options[:save_every]
      @requests = 0
      given = options.slice(:metadata, *DEFAULTS.keys).reject { |_, value| [nil, ""].include?(value) }
      { **DEFAULTS, metadata: {}, **given }.each { |name, value| Middleware.public_send(:"#{name}=", value) }
      at_exit { Middleware.save } if options[:save_at_exit]
    end

    def call(env)
      return @app.call(env) unless Middleware.enabled?(env)

      Interrupts.ensuring(-> { finish_request }) do
        StackProf.start(%i[mode interval raw metadata].to_h { |name| [name, Middleware.public_send(name)] })
        @app.call(env)
      end
    end

    private

    def finish_request
      StackProf.stop
      Middleware.save if @save_every&.positive? && ((@requests += 1) % @save_every).zero?
    end
  end
end

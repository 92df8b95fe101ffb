# frozen_string_literal: true

module StackprofRs
  # Starts the native sampler of calls, which is behind both watches and the middleware.
  module Watcher
    OPTIONS = %i[frequency signals max_depth max_memory native scheduler kernel_events].freeze

    class << self
      # Whether watches, middleware and export are to pass through. Where it could work, that is logged.
      def disabled?
        return true if !Platform.any_build? || Config::Parse::BOOLEANS[Config.variable(:disable)]

        obstacle = Extension.obstacle or return false
        Log.seldom("nothing is profiled: the gem #{obstacle}")
        true
      end

      def start(options) = Native::Subscription.watcher.tap { options.start(_1) }

      # `call` is what the extension gives for a slow one. The metadata has its `name`.
      def profile(call, thread_names, labels, spans, metadata)
        Profile.new(call.describe(thread_names, labels, spans, Metadata.plain(metadata.compact)))
      end

      # By native id, for those that a call may blame. Under nil is that of the call's own thread.
      def thread_names(own)
        id = Thread.instance_method(:native_thread_id)
        { **Thread.list.to_h { |thread| [id.bind_call(thread) || 0, name_of(thread)] }.except(0), nil => name_of(own) }
          .compact
      end

      private

      # A subclass may well have a `name` that means something else.
      def name_of(thread) = Thread.instance_method(:name).bind_call(thread) || ("main" if thread.equal?(Thread.main))
    end
  end
  private_constant :Watcher
end

# frozen_string_literal: true

module StackprofRs
  # Tells the sampler who has ActiveRecord's connections, whenever a thread begins to wait for one.
  #
  # Rails reports no such wait. A TracePoint on the one method that waits costs nothing anywhere else, and changes no
  # method. Where it cannot be set, the holder is guessed from the other threads' stacks.
  module PoolWaits
    class << self
      # YJIT throws its code away when a TracePoint is set, so call this at boot. Before 3.3 it never makes it again.
      def follow
        return if @following || !defined?(::ActiveSupport.on_load)
        return if RUBY_VERSION < "3.3" && RUBY_DESCRIPTION.include?("+YJIT")

        @following = true
        ::ActiveSupport.on_load(:active_record, yield: true, run_once: true) { trace }
      end

      private

      def trace
        Log.rescuing("cannot tell who holds database connections") do
          wait = ::ActiveRecord::ConnectionAdapters::ConnectionPool::Queue.instance_method(:wait_poll)
          @trace = TracePoint.new(:call) { |point| note(point.self) }
          @trace.enable(target: wait)
        end
      end

      # The queue's lock is its pool, and the waiting thread has that.
      def note(queue)
        Log.rescuing("cannot tell who holds database connections") do
          pool = queue.instance_variable_get(:@lock)
          Native.pool_wait(pool.size, pool.connections.filter_map(&:owner))
        end
      end
    end
  end
  private_constant :PoolWaits
end

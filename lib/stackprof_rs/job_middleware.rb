# frozen_string_literal: true

require_relative "requests/requests"

module StackprofRs
  # What Middleware does, for jobs: as Sidekiq server middleware, as an ActiveJob callback, or through `measure`.
  class JobMiddleware
    @trackers = {}
    @mutex = Mutex.new

    # Sidekiq makes its middleware anew for each job, so equal options share a tracker.
    def self.tracker_for(options)
      @mutex.synchronize do
        @trackers.fetch(options) do
          settings = Requests::Settings.new(options)
          @trackers[options] = Watcher.disabled? ? nil : Requests::Tracker.new(settings)
        end
      end
    end
    private_class_method :tracker_for

    def initialize(options = {}, **more)
      @tracker = Interrupts.deferred { JobMiddleware.send(:tracker_for, { **options, **more }) }
    end

    # For Sidekiq.
    def call(_worker, job, queue, &) = track(job["wrapped"] || job["class"], job, { job_id: job["jid"], queue: }, &)

    # For ActiveJob's `around_perform`.
    def around(job, &) = track(job.class.name, job, { job_id: job.job_id, queue: job.queue_name }, &)

    # For any other kind of job. The details are stored with a slow one. Returns the block's value.
    def measure(name, **details, &)
      raise ArgumentError, "measure needs a block" unless block_given?

      track(name, name, details, &)
    end

    # Waits, for a few seconds at most, until what this process has captured is on disk.
    def flush = tap { @tracker&.archive&.flush }

    # Flushes, and ends the sampling and the threads. Another job starts them again.
    def stop = tap { @tracker&.stop }

    def inspect = "#<#{self.class}>"

    private

    def track(name, job, details)
      name = Text.of(name)
      threshold_ns = @tracker && Log.rescuing("cannot sample a job") { threshold_for(name, job) }
      return yield unless threshold_ns

      unit = Requests::Unit.new(details)
      @tracker.native.follow(name, GC.total_time, unit, threshold_ns, nil) do |number|
        unit.start_counting if number && @tracker.settings.counters
        yield
      end
    end

    # Nil for a job that is not to be followed.
    def threshold_for(name, job)
      return if @tracker.settings.ignore?(name) { job }

      @tracker.start
      @tracker.settings.threshold_ns { job }
    end
  end
end

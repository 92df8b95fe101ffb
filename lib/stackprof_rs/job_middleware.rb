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
      @tracker = JobMiddleware.send(:tracker_for, { **options, **more })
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

    def track(name, job, details, &block)
      unit = nil
      Interrupts.ensuring(-> { unit&.finish }) do
        Log.rescuing("cannot sample a job") { begin_unit(Text.of(name), job, details) { unit = _1 } }
        unit ? unit.run(&block) : yield
      rescue Exception => e # rubocop:disable Lint/RescueException
        details[:error] = e.class.name
        raise
      end
    end

    # Yields the unit as soon as there is one to finish.
    def begin_unit(name, job, details)
      return if @tracker.nil? || @tracker.settings.ignore?(name) { job }

      threshold_ns = @tracker.settings.threshold_ns { job }
      Interrupts.deferred do
        unit = @tracker.begin_unit(name) or next
        yield unit
        unit.describer = -> { details }
        unit.name = name
        unit.threshold_ns = threshold_ns
      end
    end
  end
end

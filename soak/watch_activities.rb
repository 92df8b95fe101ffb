# frozen_string_literal: true

require_relative "profiler_activities"

# Captures of slow calls, and their findings.
class WatchActivities < ProfilerActivities
  # A class to watch.
  class Watched
    def call = yield
  end

  def watches
    captures = []
    patterns = may_redefine? ? ["#{Watched}#call"] : []
    watch = Profiler.watch(patterns, slower_than: 0.002, frequency: 10_000, counters: one_in(2),
                                     **options.slice(:native, :scheduler)) { captures << _1 }
    slow_call(patterns.any? ? Watched.new : ->(&block) { watch.measure("block", &block) })
    watch.stop
    check(captures.size, 1)
    check(captures.first.breakdown.values.sum - captures.first.elapsed, -1e-6..1e-6)
  end

  # In a crowded round, waits for the GVL hide the planted cause.
  def findings
    kind, wait = pick([:sleep, -> { sleep 0.15 }], [:lock_wait, -> { wait_for_lock(0.15) }])
    capture = capture_of(&wait)
    check(capture.findings.reject { _1.seconds.between?(0, capture.elapsed * 1.001) && _1.share.between?(0, 1) }, [])
    check_cause(capture, kind) if ABLE[:gvl] && capture.breakdown[:blocked] > 0.9 * capture.elapsed
  end

  private

  def check_cause(capture, kind)
    raise "expected #{kind} in #{capture}\n#{capture.profile.stats}" unless capture.findings.first&.kind == kind
  end

  # YJIT itself keeps every method that is replaced, which would read as growth.
  def may_redefine? = !yjit? || one_in(50)

  def slow_call(callee) = apart_on_old_rubies { Fiber.new { callee.call { work && sleep(0.003) } }.resume }

  def capture_of(&)
    captures = []
    watch = Profiler.watch(slower_than: 0) { captures << _1 }
    watch.measure("block", &)
    watch.stop
    captures.first
  end

  def wait_for_lock(seconds)
    lock = Mutex.new
    holder = Thread.new { lock.synchronize { sleep seconds } }
    Thread.pass until lock.locked? || !holder.alive?
    lock.synchronize { nil }
  end
end

# frozen_string_literal: true

# The entry points for requests and jobs.
module TrackedEntryPoints
  Body = Struct.new(:closes) do
    def each = yield("ok")
    def close = self.closes += 1
  end

  private

  # Afterwards, the thread's next request or job must be captured.
  def tracked(build, next_unit, also = -> {}, &operation)
    names = []
    middleware = build.call(slower_than: ->(_) { 0 }, max_per_minute: 1 << 30, keep: 1, ignore: [->(_) { false }],
                            on_capture: ->(capture) { names << capture.name })
    next_unit.call(middleware)
    follows = lambda do
      locals || also.call || begin
        middleware.flush.then { names.clear }
        next_unit.call(middleware)
        "the next one is missed" unless middleware.flush && names.size == 1
      end
    end
    Interrupting.new(left_behind: follows) { operation.call(middleware) }
  end

  def job
    build = ->(**options) { Profiler::JobMiddleware.new(**options) }
    tracked(build, ->(jobs) { jobs.measure("Next") { 1 } }) { |jobs| jobs.measure("First") { 1 } }
  end

  def request
    require "active_support"
    require "active_support/notifications"
    body = nil
    build = ->(**options) { Profiler::Middleware.new(app { body }, authorize: ->(_) { true }, **options) }
    closed = -> { "the body was closed #{body.closes} times" if body.closes > 1 }
    tracked(build, ->(middleware) { middleware.call({ "PATH_INFO" => "/next" }) }, closed) do |middleware|
      body = Body.new(0)
      serve(middleware.call({ "PATH_INFO" => "/first", "QUERY_STRING" => "profile=1" }).last)
    end
  end

  def app
    lambda do |env|
      next [200, {}, []] if env["PATH_INFO"] == "/next"

      ActiveSupport::Notifications.instrument("start_processing.action_controller", controller: "A", action: "b")
      ActiveSupport::Notifications.instrument("sql.active_record", sql: "SELECT 1") { [200, {}, yield] }
    end
  end

  def serve(body)
    body.each(&:itself)
  ensure
    body.close
  end
end

# frozen_string_literal: true

require_relative "../../examples/rails_app/config/environment"

# Outside the profiler's middleware: logs each request's id, path, thread CPU time and elapsed time.
clocks = -> { [Process::CLOCK_THREAD_CPUTIME_ID, Process::CLOCK_MONOTONIC].map { Process.clock_gettime(_1) } }
log = File.open(ENV.fetch("CLOCK_LOG"), "a").tap { |file| file.sync = true }

run(lambda do |env|
  request = env.values_at("HTTP_X_REQUEST_ID", "PATH_INFO")
  before = clocks.call
  status, headers, body = Rails.application.call(env)
  record = -> { log.write("#{[*request, *clocks.call.zip(before).map { |now, was| now - was }].join(" ")}\n") }
  [status, headers, Rack::BodyProxy.new(body) { record.call if request.first }]
end)

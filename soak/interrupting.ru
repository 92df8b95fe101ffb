# frozen_string_literal: true

# The example app, with one more path. That path makes requests in threads of their own, and interrupts them at a random
# place, as Rack::Timeout and Puma's shutdown do.
require_relative "../examples/rails_app/config/environment"

interrupt = lambda do |env, way|
  going_on = true
  victim = Thread.new do
    Thread.current.report_on_exception = false
    Rails.application.call(env.merge("SCRIPT_NAME" => "", "PATH_INFO" => "/causes/queued")).last.close while going_on
  end
  sleep rand(0.01)
  way == :kill ? victim.kill : victim.raise(Timeout::Error)
  going_on = false
  victim.join
rescue Timeout::Error
  nil
end

map("/interrupt") { run ->(env) { %i[kill raise].each { interrupt.call(env, _1) } && [204, {}, []] } }
run Rails.application

# frozen_string_literal: true

RSpec.configure do |config|
  config.before(:example, :ptrace) { Profiler.unavailable[:syscalls]&.then { |reason| skip reason } }
end

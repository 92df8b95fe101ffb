# frozen_string_literal: true

bind "tcp://127.0.0.1:#{ENV.fetch("PORT", 3000)}"
threads 5, 5
environment "production"

# On Ruby 3.3, Puma can hang at exit: its server closes a pipe while a trap handler is still writing to it.
if RUBY_VERSION.start_with?("3.3")
  require "puma/server"
  Puma::Server.prepend(Module.new { private def notify_safely(message) = Thread.new { super(message) }.join })
end

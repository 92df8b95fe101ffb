# frozen_string_literal: true

require "fileutils"
require "logger"
require "securerandom"
require "tmpdir"

ENV["RAILS_ENV"] ||= "production"
database_folder = Dir.mktmpdir("example_blog")
booted_in = Process.pid
at_exit { FileUtils.rm_rf(database_folder) if Process.pid == booted_in }
# Not the DATABASE_URL that you may have set for another app, because the seeds replace tables.
ENV["DATABASE_URL"] = ENV.fetch("EXAMPLE_DATABASE_URL", "sqlite3:#{database_folder}/blog.sqlite3?pool=10")

require "rails"
require "active_record/railtie"
require "action_controller/railtie"
require "action_view/railtie"
# An app of your own has `gem "stackprof_rs"` in its Gemfile instead.
require_relative "../../../lib/stackprof_rs"
require_relative "../../../lib/stackprof_rs/railtie"

# A small blog with many ways of being slow. Its database lasts as long as the process.
class Blog < Rails::Application
  config.load_defaults Rails::VERSION::STRING.to_f
  config.root = File.expand_path("..", __dir__)
  config.eager_load = true
  config.cache_classes = true
  config.secret_key_base = SecureRandom.hex(64)
  config.logger = Logger.new($stderr, level: :warn)
  config.log_level = :warn

  # `start` turns the middleware on, with STACKPROF_RS_ENABLED=1.
  config.stackprof_rs.authorize = StackprofRs::Middleware.local_requests
  config.stackprof_rs.ignore = ["/rivals/upstream"]
end

Blog.initialize!
require_relative "../db/seeds"

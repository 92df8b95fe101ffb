# frozen_string_literal: true

# The app that the manual's examples speak of.
require "fileutils"
require "stringio"
require_relative "work"

Object.include(Work)

class EventLoop
  def handle_timer = burn(0.02)
end

class PostsController
  def index = index_html

  def index_html = Array.new(1000) { +"" } && burn(0.02)
end

module Mailer
  def self.deliver = nil
end

module App
  def self.boot = File.exist?("config.yml")
end

module Config
  def self.load = File.read(__FILE__)
end

def work
  EventLoop.new.handle_timer
  Thread.new { (Thread.current.name = "puma srv") && PostsController.new.index }.join
end

%i[import serve_for_a_while].each { |name| Object.define_method(name) { work } }
def render = [[], []]
def lookup = nil
def parse = nil
def cache = @cache ||= { key: 1 }

def write_profiles
  profile = Profiler.profile { work && sleep(0.02) }
  %w[app.pb.gz main.pb.gz branch.pb.gz before.pb.gz after.pb.gz stall.dat].each { profile.write(_1) }
  %w[v1 v2].each { |version| Profiler.continuous(version:).tap { work }.stop }
end

# What a Gemfile, a config.ru, an initializer or a console has around it.
class ExampleScope
  Settings = Struct.new(:enabled, :jobs, :slower_than, :authorize, :allocations, :heap)
  Configuration = Struct.new(:stackprof_rs)

  def gem(name, require: name, **) = require(require)

  def use(middleware, **options) = middleware.new(nil, **options)

  def config = @config ||= Configuration.new(Settings.new)

  def options = { frequency: 99 }

  def profile = @profile ||= Profiler.profile { work }

  alias first profile
  alias baseline profile

  def others = [profile]

  def io = StringIO.new

  def name = "users.csv"

  def report = self

  def export = work

  def loop = yield

  def sleep(_) = work

  def run(code)
    instance_eval(code, "example.rb")
    return unless @config

    Profiler::Middleware.new(nil, **config.stackprof_rs.to_h.compact.except(:enabled, :jobs))
    Profiler::JobMiddleware.new(**config.stackprof_rs.jobs.to_h)
  end
end

# Exits with 77 if this Ruby lacks a gem.
def run_example
  code = File.read("example.rb")
  begin
    { /Middleware|config\./ => %w[rack], /Sidekiq/ => %w[logger sidekiq active_job], /Minitest/ => %w[minitest],
      /n_plus_one/ => %w[logger active_support active_support/notifications] }
      .each { |use, features| features.each { require _1 } if use.match?(code) }
  rescue LoadError => e
    warn e.message
    exit 77
  end
  ExampleScope.new.run(code)
end

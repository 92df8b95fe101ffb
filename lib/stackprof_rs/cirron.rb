# frozen_string_literal: true

# Programs written for Cirron may count on its having loaded these.
require "json"
require "open3"
require "tempfile"
require_relative "core"
require_relative "compat/cirron/records"

# The Cirron gem's API. Its tracer and injector cover every thread, and an event's fields are Strings.
module Cirron
  # Takes strace's notation throughout: a delay without a unit is in microseconds.
  class Injector
    VALID_ACTIONS = %w[error retval signal syscall delay_enter delay_exit poke_enter poke_exit when].freeze

    def initialize
      @injector = StackprofRs.injector
    end

    # The value may go on with further settings, as in "ENOSPC:when=2".
    def inject(syscall, action, value, when_condition = nil)
      first, *more = value.to_s.split(":")
      settings = { action.to_s => first, **more.to_h { |setting| setting.partition("=").values_at(0, 2) } }
      when_condition ||= settings.delete("when") if settings.size > 1
      settings.each { |name, text| @injector.inject(syscall, name, with_unit(name, text.to_s), when_condition) }
      self
    end

    def run(timeout = 10) = @injector.run(timeout, threads: :all) { yield if block_given? }

    private

    def with_unit(action, text) = action.start_with?("delay") && text.match?(/\d\z/) ? "#{text}us" : text
  end

  @running = {}
  @last_handle = 0

  class << self
    def collector(measure_overhead: true, &block)
      fill(Counter.new, StackprofRs.collector(measure_overhead: measure_overhead ? true : false, &block))
    end

    def calculate_overhead = StackprofRs.collector { nil }.then { nil }

    # Returns a number to pass to `end`.
    def start = (@last_handle += 1).tap { @running[_1] = StackprofRs::Collector.start(measure_overhead: false) }

    def end(handle, counter)
      collector = @running.delete(handle) or return -1
      fill(counter, collector.stop)
      0
    end

    def tracer(timeout = 10)
      StackprofRs.tracer(timeout, threads: :all) { yield if block_given? }.filter_map { |event| in_strings(event) }
    end

    def to_tef(events) = StackprofRs.to_tef(events)

    def injector = Injector.new

    private

    def fill(counter, counted) = counter.tap { Counter.members.each { |field| counter[field] = counted[field] } }

    # Cirron leaves out a call that never returned.
    def in_strings(event)
      common = { name: event.name, timestamp: seconds(event.timestamp), pid: event.tid.to_s }
      return TraceSignal.new(details: event.details, **common) if event.is_a?(StackprofRs::TraceSignal)

      event.duration && Syscall.new(args: event.args, retval: event.result, duration: seconds(event.duration), **common)
    end

    def seconds(number) = format("%.6f", number)
  end
end

# So that a program's own `require "cirron"` neither fails nor loads the gem over this.
$LOADED_FEATURES << "cirron.rb"

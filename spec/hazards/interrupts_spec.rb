# frozen_string_literal: true

require_relative "../support/servers"
require_relative "../support/tracing"

RSpec.describe "An exception or a kill from another thread", :in_folder do
  include Servers

  def try(name, kinds)
    answer_of(<<~RUBY, time_limit: 300)
      require "logger"
      require "#{ROOT}/spec/support/entry_points"
      answer EntryPoints.try(#{name.inspect}, #{kinds})
    RUBY
  end

  quick = %i[labels profile start stop recorder recorder_start collector measure watch_start watch_stop tracer
             stackprof]
  slow = %i[export_start export_stop job request]
  (quick + slow).each do |name|
    it "arrives once and leaves nothing behind, at every line of #{name}",
       any_ruby: slow.include?(name), exhaustive: slow.include?(name), ptrace: name == :tracer do
      skip_without("rack", "active_support") if name == :request
      expect(try(name, %i[ordinary severe kill])).to match(lines: be > 5, faults: [], logged: [])
    end
  end

  it "waits for a callback, in whose place it would be logged, and then arrives" do
    skip_without("rack")
    expect(answer_of(<<~RUBY)).to eq([%w[deadline deadline], 2])
      interrupt = ->(*) { Thread.current.then { |own| Thread.new { own.raise("deadline") }.join } && nil }
      closes = 0
      body = Enumerator.new {}.tap { _1.define_singleton_method(:close) { closes += 1 } }
      options = [{ authorize: interrupt }, { slower_than: interrupt }]
      errors = options.map do |callbacks|
        Profiler::Middleware.new(->(_) { [200, {}, body] }, **callbacks).call("QUERY_STRING" => "profile=1")
      rescue RuntimeError => e
        e.message
      end
      answer [errors, closes]
    RUBY
  end

  it "does not strand a thread that waits for a StackRecorder behind the one that was interrupted" do
    expect(answer_of(<<~RUBY)).to be(true)
      recorder = Profiler::StackRecorder.new.start
      # Stands in for a third thread that is in the middle of a window.
      turn = recorder.instance_variable_get(:@mutex).lock
      first, second = Array.new(2) { Thread.new { recorder.serialize! }.tap { |thread| Thread.pass until thread.stop? } }
      turn.unlock
      first.kill.join
      answer !second.join(5).nil?
    RUBY
  end

  it "goes on as a throw or a kill after an undoing that rescues an error of its own" do
    expect(answer_of(<<~RUBY)).to eq([:thrown, nil, 2])
      undone = 0
      undo = -> { (raise "mine" rescue undone += 1) }
      interrupts = StackprofRs.const_get(:Interrupts)
      answer [catch { |tag| interrupts.undoing(undo) { throw tag, :thrown } },
              Thread.new { interrupts.undoing(undo) { Thread.current.kill } }.value, undone]
    RUBY
  end

  it "stays deferred in a block for which the program has deferred it" do
    expect(answer_of(<<~RUBY)).to eq([:finished, "later"] * 4)
      jobs, watch = Profiler::JobMiddleware.new, Profiler.watch { nil }
      ways = [Profiler.method(:profile), Profiler.method(:with_labels), ->(&b) { jobs.measure("a", &b) }, ->(&b) { watch.measure("a", &b) }]
      seen = []
      ways.each do |way|
        Thread.handle_interrupt(RuntimeError => :never) do
          way.call { Thread.current.raise("later").then { sleep 0.001 }.then { seen << :finished } }
        end
      rescue RuntimeError => e
        seen << e.message
      end
      answer seen
    RUBY
  end
end

# frozen_string_literal: true

# Watches that end with their example, and a logger to look into.
RSpec.shared_context "with watches" do
  let(:captures) { [] }
  let(:watches) { [] }
  let(:logged) { [] }

  before do
    lines = logged
    Profiler.logger = Object.new.tap { |logger| logger.define_singleton_method(:error) { |line| lines << line } }
  end

  after do
    watches.each(&:stop)
    Profiler.logger = nil
  end

  def watch(*patterns, slower_than: 0, **options, &callback)
    callback ||= captures.method(:push)
    Profiler.watch(*patterns, slower_than:, **options, &callback).tap { watches << _1 }
  end

  # Evaluates the source at the top level, and removes the constants afterwards.
  def define(source)
    before = Object.constants
    TOPLEVEL_BINDING.eval(source, "/app/defined.rb")
    defined_constants.concat(Object.constants - before)
  end

  let(:defined_constants) { [] }
  after { defined_constants.each { |name| Object.send(:remove_const, name) } }
end

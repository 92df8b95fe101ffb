# frozen_string_literal: true

# Work that allocates, for the specs of memory profiles and their subprocesses.
module Allocating
  Apple = Class.new
  Pear = Class.new

  def apples(count) = count.times { Apple.new }

  def pears(count) = count.times { Pear.new }

  def kept_apples(count) = Array.new(count) { Apple.new }

  def allocated_during
    before = GC.stat(:total_allocated_objects)
    yield
    GC.stat(:total_allocated_objects) - before
  end

  def objects_of(profile, kind, metric = :alloc_objects, **labels)
    profile.filter(labels: { allocation_class: kind.name, **labels }).total(metric)
  end
end

if defined?(RSpec)
  RSpec.shared_context "with memory profiles" do
    include Allocating

    before { skip Profiler.unavailable[:allocations] unless MEMORY_WORKS }

    def memory_answer(script, **options)
      answer_of("require #{__FILE__.dump}\ninclude Allocating\n#{script}", **options)
    end
  end
  MEMORY_WORKS = Profiler.capabilities[:allocations]
end

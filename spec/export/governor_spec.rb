# frozen_string_literal: true

RSpec.describe "Export's rate" do
  # Gives the rate after each second of a process whose sampling costs so much at each rate.
  def rates(fixed_cost:, cost_a_sample:)
    Profiler::Exporter.name
    clock = StackprofRs.const_get(:Clock)
    now = cost = sampling_cost = 0.0
    allow(clock).to receive(:now) { now }
    allow(clock).to receive(:process_cpu) { now }
    governor = StackprofRs.const_get(:Export)::Governor.new(1..99, 0.01)
    Array.new(12) do |second|
      now += 1
      sampling_cost += (spent = governor.frequency * cost_a_sample.call(second))
      governor.adjust(cost += fixed_cost + spent, sampling_cost)
      governor.frequency
    end
  end

  it "stays where the cost is one that no rate can lower" do
    expect(rates(fixed_cost: 0.015, cost_a_sample: ->(_) { 2e-5 })).to all(eq(99))
  end

  it "falls until its samples fit the budget" do
    expect(rates(fixed_cost: 0.001, cost_a_sample: ->(_) { 4e-4 }).last).to be_between(10, 22)
  end

  it "stops falling once its samples no longer matter, and rises when they grow cheap" do
    rates = rates(fixed_cost: 0.015, cost_a_sample: ->(second) { second < 6 ? 4e-4 : 1e-5 })
    expect([rates.min, rates.last]).to match([be_between(5, 25), 99])
  end
end

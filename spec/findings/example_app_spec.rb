# frozen_string_literal: true

require_relative "../support/data_servers"
require_relative "../support/planted_causes"

# RUNS=20 counts how often each is right. Otherwise other specs share the CPUs, so each has three tries, and time
# without a CPU is passed over.
RSpec.describe "The first finding for each cause in the example app", :exhaustive, :in_folder do
  include DataServers
  include PlantedCauses

  before { skip_without("rails", "active_record", "sqlite3", "puma") }

  let(:runs) { ENV.fetch("RUNS", nil)&.to_i }

  def first_finding(capture, action) = capture.findings.find { runs || action == "starved" || _1.kind != :cpu_starved }

  def try(action)
    capture = capture_of(action)
    fault = capture ? fault_in(first_finding(capture, action), action) : "it was not captured"
    fault && "#{action}: #{fault}\n#{capture}"
  end

  def check(action)
    return count_right(action) if runs

    faults = (1..3).lazy.map { try(action) }.take_while(&:itself).to_a
    expect(faults.size).to be < 3, faults.join("\n")
  end

  def count_right(action)
    faults = Array.new(runs) { try(action) }.compact
    puts "#{action}: #{runs - faults.size} of #{runs}", faults.first(2)
    expect(faults.size).to be <= runs / 20
  end

  def check_all(actions, env)
    chosen = ENV.fetch("CAUSES", nil)&.split(",") || actions
    expect(serve_causes(env) { (actions & chosen).each { check(_1) } }.err).not_to include("stackprof_rs:")
  end

  it "has the right kind, line and culprit on SQLite and Redis", :portable do
    skip_without("redis")
    # Only Linux tells a wait for a CPU from other waits.
    actions = PlantedCauses::TRUTHS.keys - (PORTABLE ? ["starved"] : [])
    with_redis { |url| check_all(actions, "EXAMPLE_REDIS_URL" => url) }
  end

  it "has them on PostgreSQL" do
    skip_without("pg")
    with_postgresql { |url| check_all(PlantedCauses::OF_SQL, "EXAMPLE_DATABASE_URL" => url) }
  end
end

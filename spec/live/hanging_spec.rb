# frozen_string_literal: true

require_relative "../support/listening"

RSpec.describe "A request or job that hangs", :in_folder do
  include Listening

  def captures = Dir["profiles/*.pb.gz"].map { Profiler::Capture.new(Profiler::Profile.read(_1)) }

  def jobs(options = "slower_than: 0.05") = "JOBS = Profiler::JobMiddleware.new(path: 'profiles', #{options})"

  it "is written as it stands, and again later, so that a kill leaves it" do
    while_running("def stall = sleep\nJOBS.measure('Import', id: 7) { ready && stall }", listen: jobs) do
      first = eventually { captures.first }
      expect(first).to have_attributes(name: "Import", elapsed: be >= 0.5, cause: /in sleep, from .*app.rb:2/)
      eventually { captures.first.elapsed > first.elapsed }
    end
    expect(captures.map { _1.profile.metadata }).to match([include(id: 7, unfinished: true)])
    expect(captures.first.breakdown.values.sum).to be_within(1e-6).of(captures.first.elapsed)
  end

  it "is one capture if it does finish, and on_capture runs once" do
    expect(answer_of(<<~RUBY)).to match([[%r{/profiles/}], true])
      told = []
      #{jobs("slower_than: 0.05, counters: true, on_capture: ->(capture) { told << capture.path }")}
      early = JOBS.measure("Import") { eventually { Dir["profiles/*.pb.gz"].first } }
      JOBS.flush
      answer([told, told.first.end_with?(early)])
    RUBY
    expect(captures.size).to eq(1)
    expect(captures.first.profile.metadata).to include(:counters).and(satisfy { !_1.key?(:unfinished) })
  end

  it "is captured in silence if the process exits under it, and on_capture cannot hold up the exit" do
    run = run_ruby(<<~RUBY)
      #{jobs("slower_than: 0.05, on_capture: ->(_) { sleep }")}
      def stall = sleep
      asleep(Thread.new { JOBS.measure("Import") { stall } })
      sleep 0.1
    RUBY
    expect(run).to have_attributes(err: "", status: be_success)
    expect(captures).to match([have_attributes(name: "Import", elapsed: be >= 0.1, cause: /in sleep/)])
  end

  it "is not written before its threshold" do
    script = "JOBS.measure('Import') { sleep 1.5; answer Dir['profiles/*.gz'] }"
    expect(answer_of("#{jobs("slower_than: 60")}; #{script}")).to eq([])
  end

  it "keeps its details if it is busy in Ruby from the moment that sampling starts" do
    while_running("JOBS.measure('Import', id: 7) { ready && loop { count_to(1000) } }", listen: jobs) do
      eventually { captures.first }
    end
    expect(captures.first.profile).to have_attributes(metadata: include(id: 7), stats: include(notes: []))
  end

  { "sleeps" => "block_with_gvl(1000)", "spins" => "spin_with_gvl(1_000_000)" }.each do |verb, call|
    it "is written although its C call #{verb} with the GVL" do
      while_running("def stuck = Probe.#{call}\nJOBS.measure('Import') { ready && stuck }", listen: jobs) do
        eventually { captures.first }
      end
      profile = captures.first.profile
      expect(profile.metadata).to include(name: "Import", unfinished: true)
      expect(seconds_of(profile, :wall, leaf: "Probe.#{call[/\w+/]}", under: "stuck")).to be > 0.8 * profile.duration
    end
  end
end

# frozen_string_literal: true

RSpec.describe "stackprof-rs run --within", :in_folder, :any_ruby do
  before { File.write("app.rb", <<~RUBY) }
    class EventLoop
      def handle_fast = nil
      def handle_slow = sleep(0.3)
    end
    sleep 0.1
    2.times { EventLoop.new.then { [_1.handle_fast, _1.handle_slow] }; warn "next" }
    exit 3
  RUBY

  def run_within(*flags) = stackprof_rs("run", *flags, "--", RbConfig.ruby, "app.rb")

  it "prints each slow call at once, and writes those calls alone" do
    outcome = run_within("--within", "EventLoop#handle_*", "--slower-than", "250ms", "-o", "slow.pb.gz")
    expect(outcome.status.exitstatus).to eq(3)
    expect(outcome.err.lines.grep(/\A(Event|next)/))
      .to match([/\AEventLoop#handle_slow took .* in sleep, from app.rb:3 in EventLoop#handle_slow/, "next\n"] * 2)
    profile = Profiler::Profile.read("slow.pb.gz")
    expect(seconds_of(profile, :wall, under: "handle_slow")).to be_within(5).percent_of(profile.total(:wall) / 1e9)
  end

  it "says when nothing matched" do
    outcome = run_within("--within", "EventLoop#handel")
    expect(outcome.err).to include("no method has matched", "no matching call was slow")
  end

  it "refuses a bad pattern or time in one line" do
    [%w[--within handle], %w[--within A#b --slower-than soon], %w[--slower-than 1s]].each do |flags|
      outcome = run_within(*flags)
      expect([outcome.status.exitstatus, outcome.err]).to match([2, /\A.*(pattern|slower-than).*\n\z/])
    end
  end
end

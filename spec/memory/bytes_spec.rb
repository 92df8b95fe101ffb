# frozen_string_literal: true

require_relative "../support/allocating"

RSpec.describe "The bytes of a heap profile", :linux, :in_folder do
  include_context "with memory profiles"

  # Line 3 keeps what it makes, among a hundred times as many objects that line 2 drops.
  def program(garbage, kept) = <<~RUBY
    KEPT = []; def pad(size) = "x" * size; def nested(depth, size) = depth.zero? ? pad(size) : nested(depth - 1, size)
    def churn = #{garbage}
    def leak(round) = #{kept}
    def work = 40.times { churn; leak(_1) }
  RUBY

  {
    "a few large Strings" => ["5000.times { pad(10) }", "KEPT << ('x' * 1_000_000)"],
    "one huge Array" => ["5000.times { [] }", "round == 30 && (KEPT << Array.new(3_000_000))"],
    "many small objects" => ["20_000.times { pad(10) }", "200.times { KEPT << pad(10) }"],
    "large ones from a helper that makes garbage" => ["5000.times { nested(20, 9) }", "KEPT << nested(20, 999_999)"],
    "the rare large ones of a busy call" => ["nil", "KEPT << Array.new(5000) { pad(_1 == 77 ? 999_999 : 9) }[77]"],
    "those that grow later" => ["nil", "KEPT << Array.new(5000) { +'' }[77].concat(*[pad(999)] * 999)"]
  }.each do |name, (garbage, kept)|
    it "are on the line that holds #{name}" do
      File.write("leak.rb", program(garbage, kept))
      found, truth = memory_answer(<<~RUBY)
        require "objspace"
        require "./leak"
        rows = Profiler.profile(heap: true) { work }.top(metric: :inuse_space, by: :line)
        answer [rows.find { _1.name == "leak.rb:3" }.total_value, KEPT.sum { ObjectSpace.memsize_of(_1) }]
      RUBY
      expect(found).to be_within(2).percent_of(truth)
    end
  end

  context "with two snapshots of a leak", :any_ruby do
    let!(:truth) do
      File.write("leak.rb", program("1000.times { pad(10) }", "KEPT << ('x' * 1_000_000)"))
      memory_answer(<<~RUBY)
        require "objspace"
        require "./leak"
        older = "o" * 30_000_000
        recording = Profiler.start(heap: true)
        %w[before after].each { |name| work && recording.snapshot.write("\#{name}.pb.gz") }
        answer [File.read("/proc/self/status")[/^VmRSS:\\s*(\\d+)/, 1].to_i * 1024, ObjectSpace.memsize_of_all]
      RUBY
    end

    it "stand beside RSS and the heap's size, with what is unexplained" do
      profile = Profiler::Profile.read("after.pb.gz")
      expect(profile.stats.values_at(:rss, :heap)).to match(truth.map { be_within(5).percent_of(_1) })
      expect(profile.to_s(metric: :inuse_space))
        .to match(/RSS is 1\d\d\.\d MiB.* for 76\.\d MiB.*Unexplained: 3\d\.\d MiB/)
      expect(profile.filter(labels: { allocation_class: "Array" }).stats).to include(rss: nil, heap: nil)
    end

    it "name the app's line first in a difference" do
      text = stackprof_rs("diff", "-m", "inuse_space", "before.pb.gz", "after.pb.gz").out
      expect(text.lines.grep(/\A *\+38\.\d MiB/).first).to match(/Object#leak +leak.rb:3$/)
      expect(text).to match(/RSS from .* These stacks explain \+38\.\d MiB/)
    end
  end
end

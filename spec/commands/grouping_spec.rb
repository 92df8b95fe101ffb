# frozen_string_literal: true

require "json"

RSpec.describe "Grouping a report", :in_folder do
  def json(*arguments) = JSON.parse(stackprof_rs(*arguments, "--json").out)

  def seconds(file, by, key = "self")
    json("report", file, "--by", by, "-m", "wall")["rows"].to_h { [_1["name"], _1[key] / 1e9] }
  end

  # A sleep may run over, so each is held against the time that the program saw it take.
  def slept(name) = be_within(0.03).of(File.read("#{name}.took").to_f)

  def run_ruby_as(out, *arguments, flags: []) = stackprof_rs("run", "-o", out, *flags, "--", RbConfig.ruby, *arguments)

  before { File.write("nap.rb", <<~RUBY) }
    def now = Process.clock_gettime(Process::CLOCK_MONOTONIC)
    def timed(name, began = now) = yield.then { File.write("\#{name}.took", now - began) }
  RUBY

  context "with a boot", :any_ruby do
    before do
      FileUtils.mkdir_p(%w[gems/3.1.0/gems/heavy-1.0/lib gems/3.1.0/gems/nap-1.0/lib])
      FileUtils.mv("nap.rb", "gems/3.1.0/gems/nap-1.0/lib")
      File.write("gems/3.1.0/gems/heavy-1.0/lib/heavy.rb", "timed(:heavy) { sleep 0.3 }\n")
      File.write("models.rb", "timed(:models) { sleep 0.1 }\nrequire './gems/3.1.0/gems/heavy-1.0/lib/heavy'\n")
      File.write("boot.rb", "require './gems/3.1.0/gems/nap-1.0/lib/nap'\nrequire './models'\n")
      run_ruby_as("boot.pb.gz", "boot.rb")
    end

    it "gives the time of each loaded file, gem and line" do
      expect(seconds("boot.pb.gz", "require")).to include("models.rb" => slept(:models), /heavy.rb/ => slept(:heavy))
      expect(seconds("boot.pb.gz", "require", "total")["models.rb"]).to be > 0.38
      expect(seconds("boot.pb.gz", "line")).to include("models.rb:2" => slept(:heavy), "models.rb:1" => slept(:models))
      expect(Profiler::Profile.read("boot.pb.gz").top(by: :gem, metric: :wall).first)
        .to have_attributes(name: "heavy", self_value: satisfy { slept(:heavy).matches?(_1 / 1e9) })
      expect(seconds("boot.pb.gz", "label:thread_id").keys).to all(match(/\A\d+\z/))
      expect(stackprof_rs("report", "boot.pb.gz", "--by", "require", "-m", "wall").out)
        .to match(/Total wall +Loaded file\n.*%  models.rb\n.*%  · \S*heavy.rb\n/)
    end

    it "compares groups, lines among them" do
      File.write("models.rb", "timed(:models) { sleep 0.1 }\n")
      run_ruby_as("lazy.pb.gz", "boot.rb")
      { "gem" => "heavy", "line" => "models.rb:2" }.each do |by, name|
        change = json("diff", "lazy.pb.gz", "boot.pb.gz", "--by", by, "-m", "wall")
        expect([change["rows"][0]["name"], change["rows"][0]["self"] / 1e9]).to match([name, slept(:heavy)])
        expect(change["total"]).to eq(change["after"] - change["before"])
        expect(stackprof_rs("diff", "lazy.pb.gz", "boot.pb.gz", "--by", by, "-m", "wall").out)
          .to match(/\+.*%  #{name}$/)
      end
    end
  end

  it "prints JSON, with nothing for what a file lacks", :any_ruby do
    File.write("app.folded", "main;\"parse\" 60\nmain 40\n")
    rows = [{ "name" => '"parse"', "file" => nil, "line" => nil, "self" => 60, "total" => 60 }]
    expect(json("report", "app.folded", "-n", "1"))
      .to include("version" => 1, "by" => "function", "total" => 100, "states" => nil, "rows" => rows, "findings" => [])
  end

  it "refuses what it cannot group by, in one line", :any_ruby do
    File.write("app.folded", "main 40\n")
    { %w[--by class] => /by must be gem/, %w[--by label:tenant] => /no sample has the label tenant/,
      %w[--json --markdown] => /not both/, %w[--by gem --method main] => /cannot be used/ }.each do |flags, cause|
      outcome = stackprof_rs("report", "app.folded", *flags)
      expect([outcome.status.exitstatus, outcome.err.lines]).to match([2, [cause]])
    end
  end

  it "labels RSpec's examples, and leaves its output as it was" do
    File.write("shop_spec.rb", <<~RUBY)
      require "./nap"
      RSpec.describe "Shop" do
        it("pays") { timed(:pays) { sleep 0.2 } }
        it("fails") { timed(:fails) { sleep 0.1 }.then { raise "no stock" } }
        after(:all) { sleep 0.1 }
      end
    RUBY
    rspec = ["-e", 'load Gem.bin_path("rspec-core", "rspec")', "--", "--backtrace", "shop_spec.rb"]
    outputs = [run_ruby_as("suite.pb.gz", *rspec), run_command(RbConfig.ruby, *rspec)]
    expect(outputs.map { _1.out.sub(/^Finished.*/, "") }.uniq).to match([/no stock/])
    expect(seconds("suite.pb.gz", "label:example"))
      .to include("Shop pays" => slept(:pays), "Shop fails" => be_between(0.08, 0.19).or(slept(:fails)))
    expect(seconds("suite.pb.gz", "label:example_file").keys).to contain_exactly("shop_spec.rb", "(none)")
  end

  it "labels Minitest's tests, and names the test that a slow call was in" do
    File.write("shop_test.rb", <<~RUBY)
      require "./nap"
      ENV["MT_NO_PLUGINS"] = "1"
      require "minitest/autorun"
      class Shop; def pay = timed(:pay) { sleep 0.2 }; end
      class ShopTest < Minitest::Test; def test_pay = assert(Shop.new.pay); end
    RUBY
    run_ruby_as("suite.pb.gz", "shop_test.rb")
    expect(seconds("suite.pb.gz", "label:example")).to include("ShopTest#test_pay" => slept(:pay))
    expect(run_ruby_as("slow.pb.gz", "shop_test.rb", flags: %w[--within Shop#pay]).err)
      .to include("Shop#pay example=ShopTest#test_pay example_file=shop_test.rb took")
  end
end

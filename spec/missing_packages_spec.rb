# frozen_string_literal: true

RSpec.describe "A spec that skips", :any_ruby, :in_folder do
  it "fails in CI if it lacks a package that CI could have" do
    File.write("skips_spec.rb", <<~RUBY)
      RSpec.describe "Skips" do
        it("kernel") { skip "this kernel has no uprobes" }
        it("excused") { skip "Rails is not installed" }
        it("command") { skip "strace is not installed" }
        context "in a hook" do
          before { skip "this Ruby cannot load sidekiq" }
          it("gem") { nil }
        end
      end
    RUBY
    rspec = [RbConfig.ruby, "-I#{ROOT}/lib", "-e", 'load Gem.bin_path("rspec-core", "rspec")', "--",
             "--require", "#{ROOT}/spec/spec_helper", "skips_spec.rb"]
    outputs = [nil, "true"].map { run_command(*rspec, env: { "CI" => _1, "SPEC_MAY_LACK" => "puma rails" }).out }
    expect(outputs).to match([/4 examples, 0 failures, 4 pending/, /4 examples, 2 failures, 2 pending/])
    expect(outputs.last.scan(/^rspec .* (\w+)$/).flatten).to eq(%w[command gem])
  end
end

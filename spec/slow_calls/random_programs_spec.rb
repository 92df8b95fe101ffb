# frozen_string_literal: true

RSpec.describe "A random program that defines, copies, stubs and inherits methods" do
  def differences(seeds, *flags)
    answer_of(<<~RUBY, flags:, time_limit: 600).join("\n\n")
      require #{File.join(ROOT, "spec/support/watched_run").inspect}
      answer WatchedRun.differences((#{seeds}).map { RandomProgram.new(_1) })
    RUBY
  end

  it "does the same with watches as without, and its calls are captured" do
    expect(differences([*1..25, 893, 908])).to eq("")
  end

  it "does so under YJIT", :yjit do
    expect(differences(26..30, "--yjit", "--yjit-call-threshold=2")).to eq("")
  end

  it "does so for many more seeds", :any_ruby, :exhaustive do
    expect((100..299).each_slice(50).map { differences(_1.first.._1.last) }).to all(eq(""))
  end
end

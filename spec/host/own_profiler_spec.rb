# frozen_string_literal: true

require_relative "../support/servers"

RSpec.describe "The name Profiler", :in_folder do
  include Servers

  def output_of(main, *flags, **files)
    { main:, **files }.each { |name, source| File.write("#{name}.rb", source) }
    outcome = run_command(RbConfig.ruby, "-I#{ROOT}/lib", "-I.", *flags, "main.rb")
    outcome.err + outcome.out
  end

  %w[class module].each do |keyword|
    definition = "#{keyword} Profiler\n  def self.start = :own\nend\n"
    report = "p [Profiler, Profiler.start, StackprofRs.start.class]"
    expected = "[Profiler, :own, StackprofRs::Recording]\n"

    it "goes to a #{keyword} that the app defines after requiring the gem" do
      expect(output_of(%(require "stackprof_rs"\nrequire "own"\n#{report}), own: definition)).to eq(expected)
      expect(output_of(%(require "stackprof_rs"\n#{definition}#{report}))).to eq(expected)
      expect(output_of("#{definition}#{report}", "-rstackprof_rs")).to eq(expected)
    end
  end

  it "goes to a class in a file that comes precompiled, as from Bootsnap" do
    expect(output_of(<<~RUBY, "-rstackprof_rs", own: "class Profiler; end")).to eq("Profiler\n")
      RubyVM::InstructionSequence.define_singleton_method(:load_iseq) { load_from_binary(compile_file(_1).to_binary) }
      require "own"
      p Profiler
    RUBY
  end

  it "goes to a class that Zeitwerk loads, without Rails" do
    skip_without("zeitwerk")
    Dir.mkdir("lib")
    expect(output_of(<<~RUBY, "lib/profiler": "class Profiler; end")).to eq("Profiler\n")
      require "stackprof_rs"
      require "zeitwerk"
      Zeitwerk::Loader.new.tap { _1.push_dir("lib") }.setup
      p Profiler
    RUBY
  end

  it "stays the gem's beside nested namesakes, and stand-ins for when the gem is absent" do
    files = { nested: "module A\nclass Profiler; end\nend\nclass A::Profiler; end",
              stand_in: "module Profiler\nend unless defined?(Profiler)",
              conditional: "if ENV['ABSENT']\n  module Profiler; end\nend" }
    expect(output_of("#{files.keys.map(&:to_s)}.each { require _1 }; p Profiler", "-rstackprof_rs", **files))
      .to eq("StackprofRs\n")
  end

  it "works when a trap handler is the first to use it" do
    expect(output_of('trap("USR1") { p Profiler; exit }; Process.kill("USR1", $$); sleep', "-rstackprof_rs"))
      .to eq("StackprofRs\n")
  end
end

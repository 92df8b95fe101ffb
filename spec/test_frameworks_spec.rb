# frozen_string_literal: true

require "stackprof_rs/rspec"
require_relative "support/tracing"

RSpec.describe "Matchers and assertions", :in_folder, :ptrace do
  def complaint(matcher,
                &block)
    matcher.matches?(block) ? matcher.failure_message_when_negated : matcher.failure_message
  end

  def read_twice = 2.times { File.read(File::NULL) }

  def make_three = 3.times { Object.new }

  def place_of(name) = Regexp.escape(method(name).source_location.join(":"))

  it "counts system calls" do
    expect { read_twice }.to make_syscalls(:openat).exactly(2).and make_syscalls(:openat, :close).at_least(4).at_most(4)
    expect { read_twice }.to make_syscalls
    expect { read_twice }.not_to make_syscalls("%network")
    expect(complaint(make_syscalls(:openat).at_most(1).times) { read_twice })
      .to match(%r{to make at most 1 openat calls, but counted 2\n +2 at #{place_of(:read_twice)}: openat.*/dev/null})
  end

  it "names the project's line when the call is made in a library" do
    expect(complaint(make_syscalls(/mkdir/)) { FileUtils.mkdir("folder") })
      .to match(/not to make any .*\n +1 at .*fileutils.rb:\d+, from #{__FILE__}:#{__LINE__ - 1}:/)
  end

  it "counts objects exactly, also on a first run" do
    expect { make_three }.to allocate_objects.exactly(3)
    expect { count_to(9) }.not_to allocate_objects
    expect(complaint(allocate_objects.at_most(2)) { make_three }).to match(/\n +3 at #{place_of(:make_three)}\z/)
    expect { expect { raise IOError }.to allocate_objects }.to raise_error(IOError)
  end

  it "counts instructions, or says that it cannot" do
    check = -> { expect { count_to(10_000) }.to execute_instructions.at_least(10_000).at_most(10_000_000) }
    next check.call if Profiler.capabilities[:hardware_counters]

    expect(&check).to raise_error(Profiler::UnsupportedError, /cannot count instructions/)
  end

  it "refuses a count or a name that means nothing" do
    expect { allocate_objects.at_most(-1) }.to raise_error(ArgumentError, /at_most must be/)
    expect { expect { nil }.not_to make_syscalls(:opn) }.to raise_error(ArgumentError, /unknown system call/)
  end

  it "has the same for Minitest" do
    File.write("a_test.rb", <<~RUBY)
      require "minitest/autorun"
      require "stackprof_rs/minitest"
      class ATest < Minitest::Test
        def test_passes
          assert_equal "", assert_syscalls(:openat, exactly: 1) { File.read(File::NULL) }
          refute_syscalls(:openat) { refute_allocations { 1 } }
        end
        def test_calls = refute_syscalls(:openat) { File.read(File::NULL) }
        def test_objects = assert_allocations(at_most: 1, message: "Too many") { 2.times { Object.new } }
      end
    RUBY
    outcome = run_command(RbConfig.ruby, "-I#{ROOT}/lib", "a_test.rb", env: { "MT_NO_PLUGINS" => "1" })
    skip "Minitest is not installed" if outcome.err.include?("cannot load such file -- minitest")

    expect(outcome.out).to include("3 runs, 6 assertions, 2 failures, 0 errors", "1 at a_test.rb:8: openat(",
                                   "Too many", "2 at a_test.rb:9")
  end
end

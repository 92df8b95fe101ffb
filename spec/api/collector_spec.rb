# frozen_string_literal: true

RSpec.describe "Profiler.collector" do
  let(:hardware) { %i[instruction_count branch_misses cycles cache_misses] }

  it "gives clocks and Ruby's counts in every build, and a reason for the rest" do
    before = cpu_now
    counter = Profiler.collector { Array.new(1000) { Object.new } && burn(0.05) }
    expect(counter).to have_attributes(cpu_time_ns: be_between(4.9e7, (cpu_now - before) * 1e9), allocations: be > 999)
    expect(counter.unavailable.keys).to match_array(counter.to_h.select { |_, count| count.nil? }.keys)
  end

  it "agrees with the clocks, and keeps the block's value", :linux do
    began = [cpu_now, wall_now]
    counter = Profiler.collector { [burn(0.03), sleep(0.03), :done].last }
    expect(counter.value).to eq(:done)
    expect(counter.cpu_time_ns / 1e9).to be_between(0.029, cpu_now - began[0])
    expect(counter.wall_time_ns / 1e9).to be_between(0.059, wall_now - began[1])
    expect(counter.context_switches).to be >= 1
  end

  it "counts page faults, allocations and collections", :linux do
    counter = Profiler.collector do
      1000.times { Object.new }
      GC.start
      "x" * (64 << 20)
    end
    expect(counter).to have_attributes(allocations: be_between(1000, 1100), gc_count: be >= 1, gc_time_ns: be > 0)
    expect(counter[:page_faults]).to be >= 32
  end

  it "takes its own cost off, but never goes below zero", :untyped do
    net, gross = [true, false].map do |measure_overhead|
      Array.new(50) do
        Profiler.collector(measure_overhead:) do
          nil
        end
      end
    end
    expect(net.flat_map { _1.to_h.values.compact }).to all(be >= 0)
    expect(net.map(&:wall_time_ns).min).to be < gross.map(&:wall_time_ns).min
    expect(net.map(&:allocations).min).to eq(0)
  end

  it "gives a reason for each nil, and for nothing else", :linux do
    counter = Profiler.collector(events: %w[LLC-load-misses cpu-migrations]) { burn(0.001) }
    expect(counter.unavailable.keys).to eq(counter.to_h.select { |_, count| count.nil? }.keys)
    expect(counter.to_s).to include("cpu_time_ns", *counter.unavailable.values)
    expect(counter.instruction_count.nil?).to eq(!Profiler.capabilities[:hardware_counters])
  end

  it "counts instructions in proportion to the work" do
    skip Profiler.unavailable[:hardware_counters] unless Profiler.capabilities[:hardware_counters]

    small, large = [100_000, 1_000_000].map { |limit| Profiler.collector { count_to(limit) }.instruction_count }
    expect(large.fdiv(small)).to be_within(2).of(10)
  end

  it "counts more events by name", :linux, :perf do
    counter = Profiler.collector(events: ["task-clock", :minor_faults, :cycles]) { burn(0.02) }
    expect([counter.task_clock, counter["task-clock"], counter.time_enabled_ns]).to all(be > 15_000_000)
    expect(counter.to_h.keys.last(3)).to eq(%i[gc_time_ns task_clock minor_faults])
    expect { counter[:major_faults] }.to raise_error(ArgumentError, /was not counted/)
  end

  it "nests, and leaves out other threads", :linux do
    inner = nil
    outer = Profiler.collector do
      burn(0.01)
      inner = Profiler.collector(events: [:major_faults]) { burn(0.01) }
      Thread.new { burn(0.1) }.join
    end
    expect(inner.cpu_time_ns).to be_between(9e6, outer.cpu_time_ns - 9e6)
    expect(outer.cpu_time_ns).to be < 9e7
  end

  it "starts and stops without a block, but has no thread's counts for another thread" do
    collector = Profiler::Collector.start
    burn(0.005)
    expect(collector.stop).to be(collector.stop).and have_attributes(cpu_time_ns: be > 4e6, scaled: be_an(Array))
    moved = Thread.new { Profiler::Collector.start }.value.stop
    expect(moved).to have_attributes(cpu_time_ns: nil, unavailable: include(cpu_time_ns: /another thread/))
  end

  it "lets exceptions and throws through" do
    expect { Profiler.collector { raise IOError } }.to raise_error(IOError)
    expect(catch(:out) { Profiler.collector { throw :out, 1 } }).to eq(1)
  end

  it "refuses bad arguments", :linux, :untyped do
    expect { Profiler.collector }.to raise_error(ArgumentError, /needs a block/)
    expect do
      Profiler.collector(events: [:flops]) do
        1
      end
    end.to raise_error(ArgumentError, /unknown event :flops.*branches/)
    expect { Profiler.collector(events: :cycles) { 1 } }.to raise_error(ArgumentError, /events must be an Array/)
    expect { Profiler.collector(measure_overhead: 1) { 1 } }.to raise_error(ArgumentError, /measure_overhead/)
  end

  it "works in threads, forks and traps, and leaks no descriptor", :linux do
    growth, in_child, in_trap = answer_of(<<~RUBY)
      Profiler.collector {}
      before = kernel_resources[:descriptors]
      200.times { Thread.new { Profiler.collector { raise "no" } rescue nil }.join }
      200.times { |n| Profiler.collector(measure_overhead: false, events: [:task_clock, "r\#{n}"].take(n % 3)) {} }
      Profiler.collector {}
      Process.wait(fork { exit!(Profiler.collector { burn(0.01) }.then { (_1.time_enabled_ns || _1.cpu_time_ns) > 8e6 }) })
      counter = nil
      trap("USR1") { counter = Profiler.collector { 7 } }
      Process.kill("USR1", $$)
      sleep 0.01 until counter
      answer [kernel_resources[:descriptors] - before, $?.success?, counter.value]
    RUBY
    expect([growth, in_child, in_trap]).to match([be < 80, true, 7])
  end

  it "leaves alone a descriptor that the program has taken over", :linux, :perf do
    expect(answer_of(<<~RUBY)).to match([/closed/, "mine", be_positive])
      reader, writer = IO.pipe
      writer.write("mine")
      perf = -> { Dir["/proc/self/fd/*"].select { (File.readlink(_1) rescue "").include?("perf_event") } }
      broken = Profiler.collector { perf.call.each { IO.for_fd(File.basename(_1).to_i, autoclose: false).reopen(reader) } }
      again = Profiler.collector { burn(0.001) }
      answer [broken.unavailable[:time_enabled_ns], reader.read_nonblock(9), again.time_enabled_ns]
    RUBY
  end

  it "counts the rest where perf is denied", :linux do
    counts, reasons = answer_of(<<~RUBY)
      require "#{ROOT}/spec/support/seccomp"
      Seccomp.deny(:perf_event_open)
      counter = Profiler.collector { burn(0.005) }
      answer [counter.to_h, counter.unavailable]
    RUBY
    expect(reasons).to match([:time_enabled_ns, *hardware].to_h { |field| [field, /denied.*perf_event_paranoid/] })
    expect(counts).to include(instruction_count: nil, cpu_time_ns: be > 4e6, page_faults: be >= 0)
  end
end

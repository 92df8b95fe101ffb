# frozen_string_literal: true

require_relative "../support/mixed_stacks"

RSpec.describe "Native sampling", :linux, :in_folder do
  include MixedStacks

  it "survives dlopen, C++ exceptions, malloc and forks in several threads", :exhaustive, :any_ruby do
    skip "a C++ compiler is not installed" unless system("c++ --version", out: File::NULL)
    File.write("guest.cc", <<~CPP)
      namespace guest { [[gnu::noinline]] void fail(int size) { throw new char[size]; } }
      extern "C" void visit() {
        for (int size = 1; size < 300; size++) try { guest::fail(size * 100); } catch (char *text) { delete[] text; }
      }
    CPP
    # Frames in a library that keeps being unloaded are named only by luck, so a second one stays.
    { "guest.so" => [], "staying.so" => ["-Wl,-z,nodelete"] }.each do |library, flags|
      system("c++", "-shared", "-fPIC", "-O2", *flags, "-o", library, "guest.cc", exception: true)
    end
    profile = mixed_profile(<<~RUBY)
      Profiler.profile(native: true, frequency: 10_000) do
        visitors = Array.new(2) { Thread.new { repeat(0.3) { Mixed.visit("./guest.so") or abort } } }
        5.times { Process.wait(fork { repeat(0.02) { Mixed.with_gvl }; GC.start; exit! }) }
        visitors.each(&:join)
        repeat(1.2) { Mixed.visit("./staying.so") or abort }
      end
    RUBY
    expect(samples_of(profile, under: "guest::fail")).to be_any
    expect(samples_of(profile, under: "dlopen")).to be_any
  end

  it "survives a stack that ends at an unreadable page" do
    profile = mixed_profile("Profiler.profile(native: true) { repeat(0.2) { Mixed.on_own_stack } }")
    expect(calls_under(profile, "Mixed.on_own_stack").count { |names| names.last(2) == %w[leaf count] }).to be_positive
  end

  it "survives a tick at every instruction, a compaction and a stack overflow" do
    skip "single-stepping is written for x86-64" unless RUBY_PLATFORM.start_with?("x86_64")
    profile = mixed_profile(<<~RUBY)
      Profiler.profile(native: true, frequency: 10_000) do
        Probe.tick_at_every_instruction { Fiber.new { Mixed.yielding { Fiber.yield } }.tap(&:resume).resume }
        GC.compact
        Thread.new { 50.times { begin; Probe.overflow_machine_stack; rescue SystemStackError; end } }.join
      end
    RUBY
    expect(samples_of(profile, under: "Mixed.yielding")).to be_any
    expect(samples_of(profile, under: "recurse")).to be_any
  end

  it "goes on in a forked child, and holds no descriptor" do
    pprof, before, after = answer_of(mixed_script(<<~RUBY))
      before = kernel_resources
      recording = Profiler.start(native: true)
      repeat(0.05) { Mixed.with_gvl }
      Process.wait(fork do
        repeat(0.1) { 10.times { Mixed.with_gvl } }
        answer [recording.stop.to_pprof, before, kernel_resources]
        exit!
      end)
    RUBY
    expect(commonest(calls_under(parse(pprof), "Mixed.with_gvl"))).to eq(%w[with_gvl middle leaf count])
    expect(after).to eq(before)
  end

  it "gives no names from a file that has replaced the library", :any_ruby do
    FileUtils.cp(MixedStacks.library, "mixed.so")
    profile = profile_of(mixed_script(<<~RUBY, library: File.expand_path("mixed.so")))
      File.binwrite("next.so", File.binread("mixed.so").gsub("leaf\\0", "lies\\0"))
      File.rename("next.so", "mixed.so")
      # Root could still open the old one.
      File.chmod(0o755, ".")
      Process::Sys.seteuid(65_534) if Process.uid.zero?
      Profiler.profile(native: true) { repeat(0.1) { 10.times { Mixed.with_gvl } } }.tap { Process::Sys.seteuid(Process.uid) }
    RUBY
    expect(commonest(calls_under(profile, "Mixed.with_gvl")).last).to eq("[mixed.so]")
    expect(profile.stats[:notes]).to include(/mixed\.so have no names.*another file has taken its place/)
  end
end

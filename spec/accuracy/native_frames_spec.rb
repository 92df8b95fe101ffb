# frozen_string_literal: true

require_relative "../support/mixed_stacks"

RSpec.describe "Native frames", :linux do
  include MixedStacks

  [[], %w[--yjit --yjit-call-threshold=1]].each do |flags|
    it "hang under the method that called them, in the shares that the clock gives #{flags.first}", yjit: flags.any? do
      pprof, truth = answer_of(mixed_script(<<~RUBY), flags:)
        def holding = 20.times { Mixed.with_gvl }
        def releasing = 20.times { Mixed.without_gvl }
        def timed = (began = cpu_now; yield; cpu_now - began)
        profile = Profiler.profile(native: true) do
          [timed { repeat(0.4) { holding } }, Thread.new { timed { Fiber.new { repeat(0.2) { releasing } }.resume } }.value]
        end
        answer [profile.to_pprof, profile.value]
      RUBY
      profile = parse(pprof)
      { "holding" => "with_gvl", "releasing" => "without_gvl" }.zip(truth) do |(caller, method), seconds|
        stacks = calls_under(profile, caller).select { |names| names.last == "count" }
        expect(stacks).to all(include("Mixed.#{method}").and(end_with("middle", "leaf", "count")))
        expect(seconds_of(profile, :cpu, under: caller, leaf: "count")).to be_between(0.8 * seconds, 1.1 * seconds)
      end
      expect(samples_of(profile, under: "(truncated)").size).to be <= 2
    end
  end

  it "show Ruby's API without its insides, and never under a method that the C code has called" do
    profile = mixed_profile(<<~RUBY)
      numbers = Array.new(2000) { rand }
      def in_block = Mixed.yielding { numbers = [3, 1, 2].sort }
      Profiler.profile(native: true) do
        repeat(0.1) { 10.times { Mixed.in_api(numbers) } }
        repeat(0.1) { 10.times { Mixed.calling } }
        repeat(0.2) { 1000.times { in_block } }
        repeat(0.1) { 10.times { Mixed.without_gvl } }
      end
    RUBY
    expect(commonest(calls_under(profile, "Mixed.in_api")).first(2)).to eq(%w[in_api rb_ary_sort])
    expect(commonest(calls_under(profile, "Mixed.calling"))).to eq(%w[Mixed.with_gvl with_gvl middle leaf count])
    released = commonest(calls_under(profile, "Mixed.without_gvl"))
    expect(released.values_at(0, 2..)).to eq(%w[without_gvl middle leaf count])
    in_block = calls_under(profile, "Mixed.yielding").select { |names| names.first == "Object#in_block" }
    expect(in_block).to be_any.and all(satisfy { |names| !names.include?("yielding") })
  end

  it "reach zlib, which is loaded after the start" do
    profile = profile_of(<<~RUBY)
      bytes = Array.new(300_000) { rand(4) }.join
      Profiler.profile(native: true) do
        burn(0.1)
        require "zlib"
        finish = cpu_now + 0.2
        Zlib::Deflate.deflate(bytes) while cpu_now < finish
      end
    RUBY
    stacks = calls_under(profile, "Zlib::Deflate.deflate")
    expect(stacks.count { |names| names.include?("deflate") }).to be > 0.8 * stacks.size
    expect(commonest(calls_under(profile, "Work#count_to"))).to eq([])
  end

  it "are marked where the copied stack ends" do
    profile = mixed_profile("Profiler.profile(native: true) { repeat(0.1) { Mixed.past_large_frame } }")
    # aarch64 keeps the return address at the near end of a frame, so one more caller is found.
    caller = ("past_large_frame" if RUBY_PLATFORM.start_with?("aarch64"))
    expect(commonest(calls_under(profile, "Mixed.past_large_frame")))
      .to eq(["(truncated)", *caller, "large_frame", "leaf", "count"])
  end

  it "go only to the recordings and watches that ask for them" do
    files = answer_of(mixed_script(<<~RUBY))
      def work = repeat(0.1) { 10.times { Mixed.with_gvl } }
      plain, recorder, slow = Profiler.start, Profiler::StackRecorder.new(cpu_time_enabled: true), nil
      recorder.start(native: true)
      Profiler.watch("Object#work", slower_than: 0.01, native: true) { |capture| slow = capture.profile }
      work
      answer [plain.stop.to_pprof, recorder.serialize!, slow.to_pprof]
    RUBY
    mixed = %w[with_gvl middle leaf count]
    expect(files.map { |file| commonest(calls_under(parse(file), "Mixed.with_gvl")) }).to eq([[], mixed, mixed])
  end

  it "have their lines, inlining and build-id in go tool pprof", :any_ruby, :in_folder do
    File.write("app.rb", mixed_script("def repeat_in_c = repeat(0.2) { 10.times { Mixed.with_gvl } }\nrepeat_in_c"))
    expect(stackprof_rs("run", "--native", "-o", "app.pb.gz", "--", RbConfig.ruby, "-r#{ROOT}/spec/support/prelude",
                        "app.rb").status).to be_success
    expect(go_pprof("-traces", "app.pb.gz")).to match(/count \(inline\)\s+leaf\s+middle\s+with_gvl\s+Mixed\.with_gvl/)

    raw = go_pprof("-raw", "app.pb.gz")
    build_id = run_command("readelf", "-n", MixedStacks.library).out[/Build ID: (\h+)/, 1]
    mapping = raw[/^(\d+): \S+ #{Regexp.escape(File.realpath(MixedStacks.library))} #{build_id} /, 1]
    address, place = raw.match(/: (0x\h+) M=#{mapping} middle (\S+:\d+)/).captures
    named = run_command("addr2line", "-fe", MixedStacks.library, address).out
    expect(named).to start_with("middle\n#{place[/.*?:\d+/]}")
  end
end

# frozen_string_literal: true

require "json"

RSpec.describe "Reading other tools' files", :any_ruby, :in_folder do
  def notes(profile) = profile.to_s.scan(/^Note: (.*)/).flatten

  describe "a StackProf dump" do
    let(:frames) { { 1 => { name: "work", samples: 0 }, 2 => { name: "(garbage collection)", samples: 0 } } }

    def dump(gaps, **fields)
      parse(Marshal.dump({ mode: :cpu, interval: 1000, samples: gaps.size, frames:, raw: [1, 1, gaps.size],
                           raw_timestamp_deltas: gaps, **fields }))
    end

    it "counts a CPU sample as the kernel's tick, whatever the waits between" do
      { 4000 => 1000, 10_000 => 1000, 3333 => 2000, 1000 => 100 }.each do |tick, interval|
        profile = dump([tick - 20, tick + 9, 3 * tick, tick, 500_000] * 10, interval:)
        expect([profile.total(:samples), profile.total(:cpu)]).to eq([50, 50 * tick * 1000])
        expect(notes(profile)).to match([/kernel's tick/])
      end
    end

    it "finds the tick among the gaps that StackProf makes up for the collector" do
      expect(dump(([4000] * 10) + ([1000] * 40), raw: [1, 1, 10, 1, 2, 40]).total(:cpu)).to eq(200_000_000)
    end

    it "keeps the interval where the kernel kept it" do
      [dump([990, 1010] * 20), dump([8000, 12_000, 90_000] * 20, interval: 10_000)].zip([4e7, 6e8]) do |profile, time|
        expect([profile.total(:cpu), notes(profile)]).to eq([time, []])
      end
    end

    it "says that the time may be too low where it cannot be known" do
      unknown = [dump([1] * 40, raw_timestamp_deltas: nil), dump([50_000] * 40), dump([1000, 1000, 1000, 4000] * 10)]
      expect(unknown.map { [_1.total(:cpu), notes(_1)] }).to all(match([40_000_000, [/may be too low/]]))
    end

    it "counts the time of missed samples, and says when a wall timer fell behind" do
      expect(dump([4000] * 10, missed_samples: 30).to_folded).to eq("(unsampled) 120000000\nwork 40000000\n")
      expect(notes(dump([2000] * 10, mode: :wall, missed_samples: 10))).to eq([])
      expect(notes(dump([2000] * 10, mode: :wall))).to match([/stand for 10.0 ms, but 20.0 ms passed/])
    end

    it "does not take the objects between samples for lost" do
      profile = dump([1] * 5, mode: :object, interval: 10, missed_samples: 45)
      expect([profile.total(:alloc_objects), profile.stats[:lost]]).to eq([50, {}])
    end

    it "notes a mode that it does not know" do
      expect([{ mode: :gpu }, { mode: nil }, { interval: nil }, { mode: :custom }].map { notes(dump([1], **_1)) })
        .to match([[/unknown mode "gpu"/], [/no mode/], [/no interval/], []])
    end

    it "reads frames without a name or a count, an empty raw, ids as text, and UTF-16" do
      frames = { "a" => { edges: { "b" => 2 } }, "b" => { name: "", samples: 2 } }
      texts = [[], [2, "a", "b", 2]].map { |raw| JSON.generate({ mode: "custom", frames:, raw: }) }
      [*texts, "\uFEFF#{texts.last}".encode("UTF-16LE").b].each do |file|
        expect(parse(file).to_folded).to eq("(unnamed);(unnamed) 2\n")
      end
    end

    it "agrees with the CPU clock on what the stackprof gem records, or says why not", :untyped do
      outcome = run_command(RbConfig.ruby, "-e", <<~RUBY, env: { "BUNDLE_GEMFILE" => nil })
        begin; require "stackprof"; rescue LoadError; exit 3; end
        def cpu = Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID)
        StackProf.run(mode: :cpu, raw: true, out: "real.dump") { began = cpu; 1000.times { nil } until cpu > began + 1 }
      RUBY
      skip "stackprof is not installed for this Ruby" if outcome.status.exitstatus == 3
      profile = Profiler::Profile.read("real.dump")
      # On a busy machine the kernel bills whole ticks to a process that ran for a part of them.
      least = notes(profile).grep(/may be too low/).any? ? 1 : 5e8
      expect(profile.total(:cpu)).to be_between(least, 2e9)
    end
  end

  it "shows how many lines of folded stacks were skipped, gzipped or not" do
    text = "Sampling...\nmain;load 2\nlost a sample\nmain;save 4\n"
    [text, Zlib.gzip(text)].map { parse(_1) }.each do |profile|
      expect([profile.total(:samples), notes(profile)]).to match([6, [/Skipped 2 lines .* first at line 1\./]])
    end
  end

  it "refuses a log, though some of its lines end in a number" do
    expect { parse("Started GET /\nRendered a; b\nCompleted; status 200\n" * 30) }
      .to raise_error(Profiler::FormatError, /not a pprof profile or folded stacks: line 1 /)
  end

  it "says how to convert each legacy form of pprof" do
    texts = ["heap profile: 2: 96 [4: 192] @ heap_v2/524288\n", "threadcreate profile: total 7\n7 @ 0x1\n",
             "--- contention:\ncycles/second=1000\n", "--- mutex:\ncycles/second=1000\n", "--- threadz 1 ---\n"]
    binaries = %w[Q<* Q>* L<* L>*].map { |words| [0, 3, 0, 10_000, 0, 5, 1, 0x4000, 0, 1, 0].pack(words) }
    (texts + binaries).flat_map { [_1, Zlib.gzip(_1)] }.each do |file|
      expect { parse(file) }.to raise_error(Profiler::FormatError, /legacy.*go tool pprof -proto/)
    end
  end

  it "refuses a StackProf::Report whose raw stacks never end" do
    report = "StackProf::Report.new({ frames: {}, raw: [-2, 1] }).print_stackcollapse"
    expect(run_ruby("require 'stackprof_rs/stackprof'; #{report}", time_limit: 30).err).to include("negative number")
  end
end

# frozen_string_literal: true

require "json"

RSpec.describe "StackProf's dumps", :any_ruby, :in_folder do
  # main calls a and b; a calls b. Ids are addresses, and so past what Marshal keeps in four bytes.
  let(:aggregated) do
    file = "/app/é.rb"
    main, a, b = [1, 2, 3].map { (1 << 46) + _1 }
    { version: 1.2, mode: :cpu, interval: 500, samples: 10, gc_samples: 0, missed_samples: 2, metadata: { n: -300 },
      frames: { main => { name: "main", file:, total_samples: 10, samples: 0, edges: { a => 7, b => 3 } },
                a => { name: "A#a", file:, line: 4, total_samples: 7, samples: 2, edges: { b => 5 },
                       lines: { 5 => [7, 2] } },
                b => { name: "Array#b", file: "<cfunc>", line: nil, total_samples: 8, samples: 8 } } }
  end
  let(:raw) do
    main, a, b = aggregated[:frames].keys
    { **aggregated, raw: [2, main, a, 2, 3, main, a, b, 5, 2, main, b, 3], raw_timestamp_deltas: [500] * 10 }
  end

  it "reads them raw or aggregated, as Marshal or JSON" do
    [raw, aggregated].flat_map { [Marshal.dump(_1), "\uFEFF#{JSON.pretty_generate(_1)}"] }.each do |file|
      profile = parse(file)
      expect(profile.to_folded(metric: :samples).lines(chomp: true))
        .to contain_exactly("main;A#a 2", "main;A#a;Array#b 5", "main;Array#b 3")
      expect(profile.top.first(2).map(&:to_a))
        .to eq([["Array#b", nil, nil, 4_000_000, 4_000_000], ["A#a", "/app/é.rb", 4, 1_000_000, 3_500_000]])
      expect([profile.metadata, profile.stats[:lost]]).to eq([{ n: -300 }, { missed_by_stackprof: 2 }])
    end
    expect(parse(Marshal.dump(aggregated)).stats[:notes]).to match([/no raw samples/, /may be too low/])
  end

  it "keeps a function that is called through the same iterator as its callee" do
    frames = [["main", 0, { 2 => 4 }], ["each", 0, { 3 => 4, 4 => 4 }], ["outer", 0, { 2 => 4 }], ["leaf", 4, {}]]
    frames = frames.each.with_index(1).to_h do |(name, samples, edges), id|
      [id, { name:, samples:, edges:, total_samples: 4 }]
    end
    expect(parse(Marshal.dump({ mode: :custom, frames: })).to_folded).to eq("main;each;outer;each;leaf 4\n")
  end

  it "writes any profile as one that Ruby loads, and whose counts times the interval are its time" do
    metadata = { "é" => [0, -1, 122, 123, -124, 256, -257, 1 << 30, -(1 << 40), 1.5, nil, true] }
    profile = Profiler.profile(frequency: 1000, out: "a.dump", metadata:) { first_job(0.05) }
    dump = Marshal.load(File.binread("a.dump")) # rubocop:disable Security/MarshalLoad
    expect(dump).to include(version: 1.2, mode: :cpu, interval: 1000, metadata: metadata.transform_keys(&:to_sym))
    expect(dump[:samples]).to eq((profile.total(:cpu) / 1e6).round).and eq(dump[:raw_timestamp_deltas].size)
    expect(Profiler::Profile.read("a.dump")).to have_attributes(metadata: profile.metadata, to_folded: /first_job/)
    expect { profile.diff(profile).write("b.dump") }.to raise_error(Profiler::UnsupportedError)
  end

  it "refuses objects, and files that would grow without end" do
    stub_const("Trap", Class.new { def marshal_dump = 1 })
    { { **raw, metadata: { a: Trap.new } } => /Ruby object \(Trap\)/, { **raw, metadata: Time.now } => /\(Time\)/,
      { **raw, raw: [1, 9, 1] } => /names no frame/, { **raw, raw: [5, 1] } => /ends within/ }.each do |dump, cause|
      expect { parse(Marshal.dump(dump)) }.to raise_error(Profiler::FormatError, cause)
    end
    [[].tap { _1 << _1 }, 25.times.reduce([]) { |half, _| [half, half] }].each do |endless|
      expect { parse(Marshal.dump(endless)) }.to raise_error(Profiler::FormatError, /past the limit/)
    end
  end

  it "reads or refuses every cut and every damaged byte" do
    random = Random.new(1)
    file = Marshal.dump(raw)
    (3...file.size).each do |at|
      expect { parse(file[0, at]) }.to raise_error(Profiler::FormatError, /truncated/)
      [file, Marshal.dump(aggregated)].each do |whole|
        parse(whole.dup.tap { _1.setbyte(at % whole.size, random.rand(256)) }).to_stackprof
      rescue Profiler::FormatError
        nil
      end
    end
  end
end

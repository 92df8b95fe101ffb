# frozen_string_literal: true

require "json"
require "zlib"

RSpec.describe "Reading other viewers' JSON", :any_ruby, :in_folder do
  def read(tree) = parse(JSON.generate(tree))

  describe "speedscope's" do
    let(:frames) { [{ name: "main", file: "a.rb", line: 1 }, { name: "work", file: "a.rb", line: 5 }] }
    let(:sampled) { { type: "sampled", name: "one", unit: "seconds", samples: [[0, 1], [0]], weights: [0.01, 0.25] } }

    def file(*profiles) = { shared: { frames: }, profiles: }

    def evented(*events)
      { type: "evented", name: "two", unit: "milliseconds", events: events.map { %i[type frame at].zip(_1).to_h } }
    end

    it "gives samples and events their time, on a thread each" do
      profile = read(file(sampled, evented(["O", 0, 1], ["O", 1, 3], ["C", 1, 7.5], ["C", 0, 8])))
      expect(profile.filter(thread: "one").to_folded.lines)
        .to contain_exactly("main 250000000\n", "main;work 10000000\n")
      expect(profile.filter(thread: "two").to_folded.lines).to contain_exactly("main 2500000\n", "main;work 4500000\n")
      expect([profile.metrics, profile.top(by: :line).map(&:name)]).to eq([[:time], %w[a.rb:1 a.rb:5]])
    end

    it "keeps each unit apart, and fractions of a count" do
      profile = read(file(sampled.merge(unit: "none"), sampled.merge(unit: "bytes", weights: [3, 4])))
      expect(profile.metrics.to_h { [_1, profile.total(_1)] }).to eq(thousandths: 260, bytes: 7)
    end

    it "reads the same however it was saved" do
      text = JSON.pretty_generate(file(sampled)).gsub("\n", "\r\n")
      saved = [text, "\uFEFF#{text}", "\uFEFF#{text}".encode("UTF-16LE").b, Zlib.gzip(text)]
      expect(saved.map { parse(_1).total(:time) }).to all(eq(260_000_000))
    end

    it "names what is wrong with a damaged one" do
      { sampled.merge(samples: [[2], [0]]) => /names a frame/, sampled.merge(weights: [1]) => /differ in number/,
        sampled.merge(weights: [1, -1]) => /negative/, sampled.merge(weights: [1, 1e300]) => /too large/,
        sampled.merge(unit: "feet") => /unit/, evented(["O", 0, 2], ["C", 0, 1]) => /out of order/,
        evented(["O", 0, 1], ["C", 1, 2]) => /innermost/, evented(["O", 0, 1]) => /truncated/ }.each do |part, cause|
        expect { read(file(part)) }.to raise_error(Profiler::FormatError, cause)
      end
    end
  end

  describe "the Firefox Profiler's" do
    let(:thread) do
      { name: "main", tid: 7, stringArray: ["run", "Kernel#sleep", "gem:rack-3.1.8:lib/rack.rb", "<cfunc>"],
        funcTable: { name: [0, 1], fileName: [2, 3], lineNumber: [4, 0] },
        frameTable: { func: [0, 1], line: [5, 0], category: [0, 1] },
        stackTable: { frame: [0, 1], prefix: [nil, 0] }, samples: { stack: [0, 1, 0], weight: [1, 30, 2] } }
    end

    def file(version: 48, **changes)
      { meta: { preprocessedProfileVersion: version, categories: [{ name: "Ruby" }, { name: "Idle" }] },
        threads: [thread.merge(changes)] }
    end

    it "counts weights, or else samples, and knows Vernier's gems and waits" do
      profile = read(file)
      expect(profile.to_folded.lines).to contain_exactly("run 3\n", "run;Kernel#sleep 30\n")
      expect(profile.filter(labels: { category: "Idle" }).total(:samples)).to eq(30)
      expect(profile.top(by: :gem).map { [_1.name, _1.self_value] }).to eq([["rack", 33]])
      expect(read(file(samples: { stack: [0, nil, 1] })).total(:samples)).to eq(3)
    end

    it "gives back the time of each function that it was written with" do
      profile = Profiler::Profile.read("#{ROOT}/spec/fixtures/version_1.pb.gz")
      expect(parse(profile.to_firefox(metric: :wall, gzip: true)).top(limit: nil).to_h { [_1.name, _1.total_value] })
        .to eq(profile.top(metric: :wall, limit: nil).to_h { [_1.name, _1.total_value] })
    end

    it "names what is wrong with a damaged one" do
      { file(stackTable: { frame: [0], prefix: [0] }) => /names a caller/, file(version: 58) => /after version 57/,
        file(samples: { stack: [0], weight: [] }) => /weight is missing/, file(stringArray: []) => /names a string/,
        file(frameTable: nil) => /no list of func/ }.each do |tree, cause|
        expect { read(tree) }.to raise_error(Profiler::FormatError, cause)
      end
    end
  end
end

# frozen_string_literal: true

RSpec.describe StackprofRs::Profile, :in_folder do
  subject(:profile) do
    Profiler.profile(metadata: { app: "shop" }) do
      Profiler.with_labels(tenant: "acme") { descend(3) { first_job(0.1) } }
      sleep 0.05
    end
  end

  def contents(profile)
    samples = profile.each_sample.map { |sample| [sample.frames, sample.values, sample.labels, sample.time] }
    [samples.tally, *%i[stats spans metadata started_at duration pid metrics].map { |name| profile.public_send(name) }]
  end

  it "has totals, and nil for what it did not record" do
    %i[samples cpu wall].each do |metric|
      expect(profile.total(metric)).to eq(profile.each_sample.sum { |sample| sample.values[metric] }).and be_positive
    end
    expect(profile.total(:alloc_objects)).to be_nil
    expect { profile.top(metric: :alloc_objects) }.to raise_error(ArgumentError, /samples, cpu, wall/)
  end

  it "ranks functions, and counts recursion once" do
    expect(profile.top(limit: 1).map(&:name)).to eq(["Work#count_to"])
    expect(profile.top(metric: :wall).map(&:name)).to include("Kernel#sleep")
    expect(profile.top(limit: nil).find { |row| row.name == "Work#descend" }.total_value / 1e9)
      .to eq(seconds_of(profile, :cpu, under: "descend"))
  end

  it "prints totals by state, then the top table" do
    expect(profile.to_s).to match(/^running +[\d.]+ m?s .*^blocked .*Self cpu.*Work#count_to +\S*work.rb:\d+$/m)
    expect(profile.inspect).to match(/samples=\d+ cpu=\d+/)
  end

  it "comes back whole from its file" do
    profile.write(Pathname("app.pb.gz"))
    expect(contents(described_class.read("app.pb.gz"))).to eq(contents(profile))
  end

  it "agrees with go tool pprof on every function, and shows it labels and lines" do
    profile.write("app.pb.gz")
    %i[cpu wall].each do |metric|
      ours = profile.top(metric:, limit: nil).group_by(&:name).transform_values { |rows| rows.sum(&:self_value) }
      expect(go_top(metric, "app.pb.gz").transform_values(&:first)).to eq(ours)
    end
    expect(go_pprof("-tags", "app.pb.gz")).to include("tenant", "acme", "thread_name", "main", "running")
    expect(go_pprof("-top", "-lines", "app.pb.gz")).to include("Type: cpu").and match(/Work#burn \S*work.rb:\d+/)
  end

  it "is read by go tool pprof when it has no samples" do
    File.binwrite("empty.pb.gz", Profiler::StackRecorder.new.serialize!)
    expect(go_pprof("-raw", "empty.pb.gz")).to include("samples/count cpu/nanoseconds[dflt] wall/nanoseconds")
  end

  describe "#write" do
    it "takes the format from the name, unless it is given" do
      { "a.txt" => nil, "b.pprof" => nil, "c" => nil, "d.txt" => :pprof }.each do |name, format|
        profile.write(name, format:)
      end
      expect(File.read("a.txt")).to eq(profile.to_s)
      expect(%w[b.pprof c d.txt].map { |name| described_class.read(name).total(:cpu) }).to all(eq(profile.total(:cpu)))
      expect { profile.write("e", format: :pdf) }.to raise_error(ArgumentError, /format must be/)
    end

    it "writes to an IO, whatever its encoding" do
      File.open("app", "w:UTF-16LE") { |file| profile.write(file) }
      expect(File.open("app") { |file| described_class.read(file) }.total(:cpu)).to eq(profile.total(:cpu))
    end

    it "keeps a link a link, and a file's permissions" do
      File.write("real", "old", perm: 0o600)
      File.symlink("real", "link")
      profile.write("link")
      expect([File.symlink?("link"), File.stat("real").mode & 0o777, File.size("real")]).to match([true, 0o600, be > 3])
    end

    it "reports a full disk" do
      expect { profile.write("/dev/full") }.to raise_error(Profiler::SerializeError, /No space left/)
    end

    it "leaves the old file and keeps the profile reachable when it fails" do
      File.write("app.pb.gz", "old")
      message, reachable = answer_of(<<~RUBY)
        trap("XFSZ", "IGNORE")
        recording = Profiler.start(out: "app.pb.gz")
        burn(0.05)
        Process.setrlimit(:FSIZE, 100, Process::RLIM_INFINITY)
        error = (recording.stop rescue $!)
        Process.setrlimit(:FSIZE, Process::RLIM_INFINITY)
        answer [error.message, error.profile.equal?(recording.stop) && error.profile.total(:cpu).positive?]
      RUBY
      expect([message, reachable]).to match([/\Acannot write .*app.pb.gz: File too large/, true])
      expect([Dir.children("."), File.read("app.pb.gz")]).to eq([["app.pb.gz"], "old"])
    end
  end

  describe "out:" do
    it "is written where it was named, also when the block raises" do
      home = Dir.pwd
      Dir.mkdir("elsewhere")
      outcome = run_ruby('Profiler.profile(out: "app.pb.gz") { Dir.chdir("elsewhere"); burn(0.05); raise IOError }')
      expect(outcome.err).to include("IOError")
      expect(described_class.read("#{home}/app.pb.gz").total(:cpu)).to be > 4e7
    end

    it "does not hide the block's exception when writing fails too" do
      Dir.mkdir("gone")
      failing = -> { Profiler.profile(out: "gone/app.pb.gz") { [Dir.rmdir("gone"), raise(IOError)] } }
      expect { expect(&failing).to raise_error(IOError) }.to output(/cannot write/).to_stderr
    end

    { "missing/app.pb.gz" => /No such file.*create its folder/, "." => /Is a directory/ }.each do |out, cause|
      it "refuses #{out} before the work runs" do
        expect do |block|
          expect do
            Profiler.profile(out:, &block)
          end.to raise_error(Profiler::Error, cause)
        end.not_to yield_control
      end
    end
  end

  describe ".read" do
    it "opens a file of format version 1" do
      profile = described_class.read("#{ROOT}/spec/fixtures/version_1.pb.gz")
      expect(profile.stats).to include(requested_frequency: 997)
      expect(profile.metadata).to eq(purpose: "format version 1")
      expect(profile.spans.find { |span| span.kind == "sql" }.attributes).to eq(name: "User Load")
      expect(samples_of(profile, leaf: "Kernel#sleep", tenant: "acme",
                                 state: "blocked").first.time).to be > profile.started_at
      expect(%i[samples cpu wall].map { |metric| profile.total(metric) }).to eq([67, 68_757_746, 177_554_969])
    end

    it "opens what go tool pprof writes, and pprof that is not gzipped" do
      profile.write("ours.pb.gz")
      go_pprof("-proto", "-output=theirs.pb.gz", "ours.pb.gz")
      File.binwrite("plain.pb", Zlib.gunzip(profile.to_pprof))
      expect(%w[theirs.pb.gz plain.pb].map { |name| described_class.read(name).top }).to all(eq(profile.top))
    end

    {
      "empty" => [->(_) { "" }, /is empty/],
      "truncated" => [->(whole) { whole[0, whole.size / 2] }, /truncated/],
      "short of its last byte" => [->(whole) { whole.chop }, /truncated/],
      "damaged" => [->(whole) { whole.dup.tap { |bytes| bytes.setbyte(-6, bytes.getbyte(-6) ^ 1) } }, /corrupt/],
      "prose" => [->(_) { "Dear reader,\n" }, /not a pprof profile or folded stacks: line 1/],
      "folded, but cut" => [->(_) { "main;work 12\nmain;wo" }, /truncated or corrupt: line 2/],
      "packed with zstd" => [->(_) { "\x28\xB5\x2F\xFD\0" }, /zstd -d/],
      "JSON" => [->(_) { '{"version":1}' }, /not a pprof/],
      "gzipped text" => [->(_) { Zlib.gzip("hello\n" * 100_000) }, /not a pprof/],
      "a Marshal dump" => [->(_) { Marshal.dump(version: 1.2) }, /not a pprof/]
    }.each do |name, (make, cause)|
      it "refuses a file that is #{name}, in one line" do
        File.binwrite("bad.pb.gz", make.call(File.binread("#{ROOT}/spec/fixtures/version_1.pb.gz")))
        expect do
          described_class.read("bad.pb.gz")
        end.to raise_error(Profiler::FormatError, /\Acannot read bad.pb.gz: .*#{cause}.*\z/)
      end
    end

    it "refuses a file past the limit without reading it" do
      File.open("huge", "w") { |file| file.truncate(2 << 30) }
      expect { described_class.read("huge") }.to raise_error(Profiler::FormatError, /1 GiB/)
    end

    it "names a file that is missing" do
      expect do
        described_class.read("none")
      end.to raise_error(Profiler::Error, "cannot read none: No such file or directory")
    end
  end
end

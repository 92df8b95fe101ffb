# frozen_string_literal: true

require_relative "../support/crafted_pprof"

RSpec.describe "Memory for reading and writing a profile", :any_ruby, :in_folder, :untyped do
  include CraftedPprof

  def repeated(head, middle, tail, times) = Zlib.gzip(head) + (Zlib.gzip(middle * 100_000) * times) + Zlib.gzip(tail)

  # The errors of the calls in `script`, in a process that has 200 MiB of address space left.
  def errors_under_a_cap(script) = answer_of(<<~RUBY)
    require "stackprof_rs/stackprof"
    StackProf::Report
    Process.setrlimit(:CORE, 0)
    Process.setrlimit(:AS, (File.read("/proc/self/status")[/VmSize:\\s*(\\d+)/, 1].to_i << 10) + (200 << 20))
    def error
      GC.start
      yield && nil
    rescue Profiler::Error => e
      "\#{e.class}: \#{e.message}"
    end
    answer(begin\n#{script}\nend)
  RUBY

  let(:json) { repeated('{"mode":"cpu","frames":{},"raw":[', "[0],", "0]}", 20) }
  let(:marshal) { repeated("\x04\x08[\x03#{[2_000_000].pack("V")[0, 3]}".b, "[\x06i\0", "", 20) }

  it "refuses each kind of file that does not fit, and the process lives" do
    files = { calls: (1..10).map { Zlib.gzip("root#{_1};#{"a;" * 900_000}a 1\n") }.join,
              lines: repeated("", "a 1\n", "", 70), gzip: repeated("a", "a" * 100, " 1\n", 30), json:, marshal:,
              strings: repeated(tables, field(6, ""), "", 90), spans: Zlib.gzip(tables + extension("Z\0" * 5_000_000)),
              labels: Zlib.gzip(tables + field(2, field(3, "") * 8_000_000)),
              metadata: Zlib.gzip(tables + extension("", metadata: %({"a":[#{"[0]," * 2_000_000}0]}))) }
    files.each { |name, bytes| File.binwrite(name.to_s, bytes) }
    File.open("plain", "w") { |file| file.truncate(300 << 20) }
    expect(errors_under_a_cap('Dir["*"].map { |name| error { Profiler::Profile.read(name) } }'))
      .to match([/FormatError: cannot read \w+: it needs more memory/] * 10)
  end

  it "refuses such dumps in StackProf::Report" do
    { "json" => json, "marshal" => marshal }.each do |name, bytes|
      File.binwrite(name, Zlib::GzipReader.zcat(StringIO.new(bytes)))
    end
    expect(errors_under_a_cap("%w[json marshal].map { |name| error { StackProf::Report.from_file(name) } }"))
      .to match([/FormatError: cannot read the dump: it needs more memory/] * 2)
  end

  it "refuses a writer or a merge that does not fit, and the process lives" do
    File.binwrite("seesaw", seesaw(depth: 1000, turns: 200_000))
    expect(errors_under_a_cap(<<~RUBY)).to match([*[/SerializeError: .*memory/] * 3, /cannot merge.*more memory/, nil])
      profile = Profiler::Profile.read("seesaw")
      [error { profile.to_tef }, error { profile.to_firefox }, error { profile.to_stackprof },
       error { profile.merge([profile] * 50) }, error { profile.to_s }]
    RUBY
  end

  it "refuses a small file that stands for too much, though the memory is there" do
    expect { parse(Zlib.gzip(tables + field(2, field(3, "") * 9_000_000))) }
      .to raise_error(Profiler::FormatError, /past the limit of 512 MiB in memory/)
    expect { parse(tables + (field(1, "") * 1000)) }.to raise_error(Profiler::FormatError, /1,000 sample types/)
  end

  it "refuses to spell out a terabyte of names, and still reports on them" do
    profile = parse(tables("x" * 1_000_000) + sample(1, 999_999))
    expect { profile.to_folded }.to raise_error(Profiler::SerializeError, /past the limit of 6144 MiB in memory/)
    expect(profile.top.map(&:total_value)).to eq([1])
  end

  it "gives the frames of one function the same name, not a copy each" do
    second_line = field(4, field(1, 2) + field(4, field(1, 1) + field(2, 7)))
    frames = parse(tables("f") + second_line + sample(1, 1) + sample(2, 1)).each_sample.flat_map(&:frames)
    expect(frames.map(&:line)).to eq([nil, 7])
    expect(frames.first.name).to eq("f").and be(frames.last.name)
  end
end

# frozen_string_literal: true

require_relative "../support/tracing"

RSpec.describe "Profiler.injector", :in_folder, :ptrace do
  let(:injector) { Profiler.injector }

  # Which of the attempts failed, counted from 1.
  def failures(count)
    (1..count).reject do |attempt|
      yield attempt
    rescue SystemCallError
      false
    end
  end

  it "fails a call without making it, and only inside the block" do
    expect(injector.inject("openat", "error", "ENOSPC")).to be(injector)
    expect { injector.run { File.write("file", "") } }.to raise_error(Errno::ENOSPC)
    expect(Dir.children(".")).to be_empty
    expect([File.write("file", "x"), injector.hits]).to eq([1, [1]])
  end

  it "returns a value without making the call, or makes another call instead" do
    File.write("file", "")
    injector.inject(/unlink/, :retval, 0).inject(:getppid, :syscall, :getpid).inject(:getuid, :retval, "0x10")
    expect(injector.run { [File.unlink("file"), Process.ppid, Process.uid] }).to eq([1, Process.pid, 16])
    expect([File.exist?("file"), injector.hits]).to eq([true, [1, 1, 1]])
  end

  it "sends a signal" do
    caught = Queue.new
    before = trap("USR2") { caught << :caught }
    expect(injector.inject(:getppid, :signal, "SIGUSR2").run { Process.ppid && caught.pop }).to eq(:caught)
  ensure
    trap("USR2", before)
  end

  it "delays before and after a call" do
    injector.inject(/mkdir/, :delay_enter, "40ms").inject(/mkdir/, :delay_exit, 0.03)
    began = wall_now
    trace = Profiler.tracer(only: /mkdir/) { injector.run { Dir.mkdir("folder") } }
    expect([wall_now - began, trace[0].duration]).to all(be >= 0.07)
    expect(injector.hits).to eq([1, 1])
  end

  it "serves other threads during a delay, and ends the delay with the block" do
    injector.inject(:write, :delay_enter, "100s", path: "slow")
    writer = injector.run do
      Thread.new { File.write("slow", "late") }.tap { File.write("fast", "x") until injector.hits == [1] }
    end
    expect(writer.join(30)&.value).to eq(4)
  end

  it "changes memory before and after a call" do
    injector.inject(:write, :poke_enter, "@arg2=4142", path: "file").inject(:read, :poke_exit, "@arg2=5a", 1,
                                                                            path: "file")
    expect(injector.run { File.write("file", +"abcd") && File.read("file") }).to eq("ZBcd")
    expect(File.read("file")).to eq("ABcd")
  end

  { 3 => [3], "3+" => [3, 4, 5, 6], "2+2" => [2, 4, 6], "2..4" => [2, 3, 4], "2..4+" => [2, 3, 4], "1..5+3" => [1, 4] }
    .each do |condition, failed|
    it "applies when #{condition} to calls #{failed}, counted in each thread" do
      injector.inject(/mkdir/, :error, Errno::EIO, condition)
      attempts = ->(name) { failures(6) { |attempt| Dir.mkdir("#{name}#{attempt}") } }
      expect(injector.run { [attempts.call("a"), Thread.new { attempts.call("b") }.value] }).to eq([failed, failed])
      expect(injector.hits).to eq([2 * failed.size])
    end
  end

  it "takes a condition as a keyword, or as an action of its own" do
    injector.inject(/mkdir/, :error, 5, when: 1).inject(/mkdir/, :error, :eperm).inject(/mkdir/, :when, "3")
    expect(injector.run { failures(4) { |attempt| Dir.mkdir(attempt.to_s) } }).to eq([1, 3])
  end

  it "fills the disk for the files that match, however they are named, and counts only those" do
    Dir.mkdir("real")
    File.symlink("real", "link")
    names = ["a.log", "a.txt", "real/b.log", "link/é.log", "./real/../c.log"]
    { "*.log" => [1, 3, 4, 5], "b.log" => [3], "link/*" => [3, 4], "#{Dir.pwd}/link/?.log" => [3, 4],
      "./{a,c}.*" => [1, 2, 5], [Pathname("a.txt"), "c.*"] => [2, 5] }.each do |path, failed|
      full = Profiler.injector.inject(:write, :error, "ENOSPC", path:)
      expect([path, full.run { failures(5) { File.write(names[_1 - 1], "x") } }]).to eq([path, failed])
    end
    injector.inject(:openat, :error, "EACCES", "2+", path: "#{Dir.pwd}/*.log")
    expect(injector.run { failures(5) { File.read(names[_1 - 1]) } }).to eq([3, 4, 5])
  end

  it "reaches children, and other threads only on request" do
    injector.inject(/mkdir/, :error, "EROFS")
    expect(injector.run { system("mkdir", "folder", err: File::NULL) }).to be(false)
    requests, replies = Array.new(2) { Queue.new }
    other = asleep(Thread.new { loop { requests.pop.then { |name| replies << failures(1) { Dir.mkdir(name) } } } })
    expect(%i[current all].map { |threads| injector.run(threads:) { requests.push(threads.name) && replies.pop } })
      .to eq([[], [1]])
    other.kill.join
  end

  it "leaves the profiler's own calls alone" do
    injector.inject("getrusage,ioctl", :error, "EIO")
    expect(injector.run { Profiler.collector { nil } }.cpu_time_ns).to be_an(Integer)
    expect(injector.hits).to eq([0])
  end

  it "refuses nonsense at inject", :untyped do
    { error: ["ENOPE", 0, 4096, nil], retval: [-1, 1.5, "x"], signal: ["LOUD", 0], syscall: [:unlink],
      delay_enter: ["5", -1, "1 fortnight", Float::NAN], poke_exit: ["@arg7=00", "@arg1=0", ""],
      explode: [1], when: [1] }.each do |action, values|
      values.each do |value|
        expect do
          injector.inject(:read, action, value)
        end.to raise_error(ArgumentError, /#{action}/)
      end
    end
    ["0", "3..2", "1+0", "often"].each do |bad|
      expect do
        injector.inject(:read, :error, 1, bad)
      end.to raise_error(/when/)
    end
    ["", 1, [], "a[", "a**b"].each { |path| expect { injector.inject(:read, :error, 1, path:) }.to raise_error(/path/) }
    expect { injector.inject(:opn, :error, 1) }.to raise_error(ArgumentError, /unknown system call "opn"/)
    expect { injector.inject(:getpid, :error, 1, path: "a") }.to raise_error(ArgumentError, /takes a path/)
    expect { injector.run }.to raise_error(ArgumentError, /needs a block/)
    expect(injector.hits).to be_empty
  end
end

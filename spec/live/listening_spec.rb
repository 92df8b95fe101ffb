# frozen_string_literal: true

require "etc"
require_relative "../support/listening"

RSpec.describe "A process that listens", :in_folder do
  include Listening

  it "has a socket in a private folder until its last listener stops, and leaves nothing behind" do
    expect(answer_of(<<~RUBY, env: { "TMPDIR" => Dir.pwd })).to eq([0o700, 1, 1, 0, true])
      sockets = -> { Dir["stackprof_rs-*/*.sock"].size }
      before = kernel_resources
      first, second = Array.new(2) { Profiler.listen }
      counts = [sockets.call, first.stop.stop && sockets.call, second.stop && sockets.call]
      answer([File.stat(Dir["stackprof_rs-*"].first).mode & 0o777, *counts, kernel_resources == before])
      Profiler.listen
    RUBY
    expect(Dir["stackprof_rs-*/*"]).to be_empty
  end

  it "is what the middleware, export and run are, unless they are told not to be" do
    starts = ["Profiler::JobMiddleware.new(%s)", "Profiler.continuous(%s)"]
    count = "puts Dir['stackprof_rs-*/*.sock'].size"
    listens = ->(script, env = {}) { run_ruby("#{script}; #{count}", env: { "TMPDIR" => Dir.pwd, **env }).out.to_i }
    expect(starts.map { |start| ["", "listen: false"].map { listens.call(format(start, _1)) } }).to all(eq([1, 0]))
    off = { "STACKPROF_RS_LISTEN" => "0" }
    expect([*starts, 'require "stackprof_rs/listen"'].map { listens.call(_1.sub("%s", ""), off) }).to all(eq(0))
    env = { "TMPDIR" => Dir.pwd }
    runs = [[], ["--no-listen"]].map { stackprof_rs("run", *_1, RbConfig.ruby, "-e", count, env:) }
    expect(runs.map(&:out)).to eq(%W[1\n 0\n])
  end

  it "gets Ruby's deadlock error, with no Ruby thread of the gem's" do
    outcome = run_ruby("Profiler.listen; print Thread.list.size; Queue.new.pop", time_limit: 60)
    expect([outcome.out, outcome.err]).to match(["1", /No live threads left/])
  end

  it "gives forks and daemons sockets of their own, which ps shows as a tree" do
    while_running(<<~RUBY) do |pid|
      fork { Process.daemon(true, true); File.write("daemon", Process.pid.to_s); sleep 0.05 until File.exist?("done") }
      fork { $0 = "worker"; Profiler::JobMiddleware.new.measure("ImportJob") { ready && sleep } }
      sleep
    RUBY
      worker, daemon = %w[ready daemon].map { |name| eventually { File.size?(name) } && File.read(name).to_i }
      job = include(name: "ImportJob", line: include(file: "app.rb", line: 3))
      expect(processes_in("ps"))
        .to include(include(pid:, requests: []), include(pid: daemon),
                    include(pid: worker, parent: pid, requests: [job]))
      expect(printed("ps")).to match(/^ *#{pid}  .*app.rb\n *#{worker}  \\_ worker\n +[\d.]+ m?s  ImportJob  app.rb:3/)
      expect(processes_in("dump", "--workers", pid).map { _1[:pid] }).to eq([pid, worker])
    ensure
      File.write("done", "")
      eventually { sockets_of(daemon).empty? }
    end
  end

  it "answers beside silent, garbled and endless clients, and bounds them" do
    outcome = while_running("ready; sleep") do |pid|
      before = Dir.children("/proc/#{pid}/fd").size
      silent = Array.new(40) { UNIXSocket.new(sockets_of(pid).first) }
      garbled = ["\xff\0\n", "[]\n", %({"version":2,"command":"threads"}\n), %({"version":1,"command":"eval"}\n)]
      expect([*garbled, "x" * 16_385].map { ask(pid, _1) }).to all(match(/\Aerror \d+\nit does not understand/))
      expect(ask(pid, %({"version":1,"command":"record","options":{"frequency":"x"}}\n)))
        .to match(/\Aerror.*frequency/m)
      expect(threads_of(pid).keys).to eq(["main"])
      expect(Dir.children("/proc/#{pid}/fd").size).to be <= before + 8
      silent.each(&:close)
    end
    expect(outcome.err).to be_empty
  end

  it "turns another user away, even through an open folder" do
    skip "only root can be another user" unless Process.uid.zero?

    Dir.mktmpdir do |base|
      while_running("ready; sleep", env: { "TMPDIR" => base }) do |pid|
        socket = sockets_of(pid, base).first
        [base, File.dirname(socket), socket].each { File.chmod(0o777, _1) }
        expect(run_ruby(<<~RUBY).out).to eq(%(""\n))
          require "socket"
          Process::UID.change_privilege(#{Etc.getpwnam("nobody").uid})
          p UNIXSocket.open(#{socket.dump}, &:read)
        RUBY
      end
    end
  end

  it "says once that a folder will not do, and goes on" do
    FileUtils.mkdir("stackprof_rs-sockets-#{Process.euid}", mode: 0o755)
    [Dir.pwd, "/proc"].each do |folder|
      outcome = run_ruby("2.times { Profiler.listen.stop }; print :fine", env: { "TMPDIR" => folder })
      expect([outcome.out, outcome.err.lines]).to match(["fine", [/cannot make a socket in #{folder}/]])
    end
  end

  it "opens its socket again if that is deleted or closed, and leaves the descriptor's next owner alone" do
    outcome = while_running(<<~RUBY) do |pid|
      own = Dir["/proc/self/fd/*"].find { File.socket?(_1) }[/\d+\z/].to_i
      Probe.close_descriptor(own)
      file = File.open("log", "w")
      trap("USR1") { answer([file.fileno == own, file.syswrite("fine")]) && exit }
      ready
      sleep
    RUBY
      eventually { stackprof_rs("dump", pid.to_s).status.success? }
      File.delete(*sockets_of(pid))
      eventually { stackprof_rs("dump", pid.to_s).status.success? }
      Process.kill("USR1", pid)
      eventually { sockets_of(pid).empty? }
    end
    expect(outcome.value).to eq([true, 4])
  end

  it "is reached in another pid and mount namespace" do
    unshare = %w[unshare --pid --fork --mount --mount-proc --net]
    skip "this user may not make namespaces" unless system(*unshare, "true", err: File::NULL)

    FileUtils.mkdir("private")
    command = [*unshare, "sh", "-c", 'mount -t tmpfs none private && TMPDIR=$PWD/private exec "$@"', "sh"]
    while_running("ready; loop { first_job(0.01) }", command:) do |outer|
      pid = children_of(outer).first
      expect([File.read("ready"), Dir["private/*"]]).to eq(["1", []])
      expect(processes_in("ps")).to include(include(pid:))
      expect(threads_of(pid)["main"][:frames]).to include(include(name: "Work#first_job"))
      printed("attach", "-d", "0.2s", pid)
      expect(samples_of(Profiler::Profile.read("profile.pb.gz"), under: "first_job")).not_to be_empty
    end
  end
end

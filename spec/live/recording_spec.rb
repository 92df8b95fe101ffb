# frozen_string_literal: true

require_relative "../support/listening"

RSpec.describe "Recording a running process", :in_folder do
  include Listening

  let(:exe) { [RbConfig.ruby, "#{ROOT}/exe/stackprof-rs"] }
  let(:busy) { "def crunch = (count = 0; count += 1 while count < 200_000)\nready\nloop { crunch }" }

  def read(name = "profile.pb.gz") = Profiler::Profile.read(name)

  def sampling?(pid) = File.read("/proc/#{pid}/timers").match?(%r{^signal: (23|16)/})

  # Yields the client's pid once it has said that it is recording.
  def attaching(*arguments)
    run_command(*exe, "attach", *arguments.map(&:to_s), err: "said") do |client|
      eventually { File.exist?("said") && File.read("said").include?("recording") }
      yield client
    end
  end

  describe "attach" do
    it "records for a time, with sampling flags, into any format, without its own thread" do
      while_running(busy) do |pid|
        printed("attach", "-d", "0.5s", "-F", "200", "--metadata", "ticket=7", pid)
        expect(read).to have_attributes(pid:, duration: be >= 0.5, metadata: { ticket: "7" })
        expect(read.labels[:thread_name]).to eq(["main"])
        expect(read.stats[:frequency]).to be < 300
        expect(go_top(:cpu, "profile.pb.gz").keys).to include("Object#crunch")
        expect(printed("attach", "-d", "0.1s", "-o", "-", "-f", "folded", pid)).to include(";Object#crunch")
      end
    end

    it "cuts no wait short in a process whose threads are all blocked" do
      outcome = while_running(<<~RUBY) do |pid|
        Thread.new { IO.pipe { |reader, _| reader.read } && warn("woke") }
        ready
        sleep
        warn "woke"
      RUBY
        printed("attach", "-d", "0.1s", pid)
        expect(seconds_of(read, :wall, leaf: "Kernel#sleep")).to be > 0.08
      end
      expect(outcome.err).to be_empty
    end

    it "writes after Ctrl-C, and merges the workers" do
      while_running("fork { loop { first_job(0.01) } }; fork { ready && sleep }; sleep") do |pid|
        outcome = attaching("--workers", pid) { |client| sleep(0.3) && Process.kill("INT", client) }
        expect(outcome.status).to be_success
        expect(read.labels[:pid]).to match_array([pid, *children_of(pid)].map(&:to_s))
        expect(samples_of(read, under: "first_job")).not_to be_empty
      end
    end

    it "writes what it has if the process exits first" do
      outcome = while_running("ready; first_job(0.02) until File.exist?('done')") do |pid|
        expect(attaching(pid) { sleep(0.2) && File.write("done", "") }.status).to be_success
        expect(samples_of(read, under: "first_job")).not_to be_empty
      end
      expect(outcome.err).to be_empty
    end

    it "ends when its client dies, and does not go on in a fork" do
      script = "trap('USR1') { fork { File.write('child', Process.pid.to_s) && sleep } }\n#{busy}"
      while_running(script) do |pid|
        attaching(pid) do |client|
          Process.kill("USR1", pid)
          eventually { File.size?("child") }
          expect([sampling?(pid), sampling?(File.read("child"))]).to eq([true, false])
          Process.kill("KILL", client)
        end
        expect(eventually { !sampling?(pid) }).to be(true)
      end
    end

    it "does not run a handler that the program has put on its signal" do
      outcome = while_running("(34..64).each { |signal| trap(signal) { warn signal } }; ready; sleep") do |pid|
        expect(stackprof_rs("attach", pid.to_s).err).to include("the program has taken the signal")
      end
      expect(outcome.err).to be_empty
    end

    it "points to dump when no Ruby can run", :exhaustive do
      while_running("ready; Probe.block_with_gvl(1000)") do |pid|
        eventually { threads_of(pid)["main"][:holds_gvl] }
        expect(stackprof_rs("attach", pid.to_s).err).to match(/ran no Ruby.*dump/)
      end
    end
  end

  describe "top" do
    let(:script) { "Profiler.with_labels(endpoint: 'ReportJob') do\n#{busy}\nend" }

    it "prints plain lines to a pipe" do
      while_running(script) do |pid|
        text = printed("top", "-d", "3s", pid)
        expect(text).to match(/by state: Ruby .*METHOD\n.*%  Object#crunch\n.*APP\n.*%  app.rb:3\n.*ReportJob/m)
        expect(text).not_to include("\e")
      end
    end

    it "fits a terminal, answers to its keys and restores it", :any_ruby do
      skip "tmux is not installed" unless system("command -v tmux > /dev/null")

      tmux = ->(*arguments) { IO.popen(["tmux", "-S", "tmux.sock", "-f", File::NULL, *arguments], &:read) }
      screen = -> { tmux.call("capture-pane", "-p") }
      after = ->(key, text) { tmux.call("send-keys", key) && eventually { screen.call.match?(text) } }
      while_running(script) do |pid|
        shell = "echo before; stty -g > a; #{exe.join(" ")} top #{pid}; stty -g > b; echo after $?; sleep 60"
        tmux.call("new-session", "-d", "-x", "60", "-y", "14", shell)
        eventually { screen.call.include?("Object#crunch") }
        expect(screen.call).to match(/\A#{pid}: .*CPU time.*SELF\*.*ReportJob.*q quit\n\z/m)
        [["w", /Wall time/], ["s", /TOTAL\*/], ["p", /PAUSED/]].each { after.call(*_1) }
        tmux.call("resize-window", "-x", "100", "-y", "30")
        eventually { screen.call.lines.size == 30 && screen.call.end_with?("q quit\n") }
        after.call("q", /\Abefore\nafter 0/)
        expect(File.read("b")).to eq(File.read("a"))
      ensure
        tmux.call("kill-server")
      end
    end
  end
end

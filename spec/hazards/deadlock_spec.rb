# frozen_string_literal: true

RSpec.describe "A program with the gem's own threads running", :in_folder do
  { "export" => 'Profiler.continuous(to: "export")',
    "the middleware" => 'Profiler::JobMiddleware.new.measure("a") { 1 }',
    "both" => 'Profiler.continuous; Profiler::JobMiddleware.new.measure("a") { 1 }' }.each do |name, start|
    it "gets Ruby's deadlock error under #{name}, and exits" do
      outcome = run_ruby("#{start}; Thread.new { Queue.new.pop }.join", time_limit: 60)
      expect([outcome.status.exitstatus, outcome.err]).to match([1, /No live threads left. Deadlock/])
    end
  end

  it "goes on exporting after it has rescued that error" do
    expect(answer_of(<<~RUBY, time_limit: 60)).to eq("fatal")
      export = Profiler.continuous(to: "export", every: 0.05)
      begin
        Queue.new.pop
      rescue Exception => e
        windows = export.stats[:windows]
        burn(0.01) while export.stats[:windows] < windows + 2
        answer e.class.name
      end
    RUBY
  end

  # Puma's stop does this. On Ruby 3.3 the closing thread is never woken, and only the deadlock error ends the process.
  it "ends when a trap's write races with another thread's close" do
    outcome = run_ruby(<<~RUBY, time_limit: 60)
      Profiler.continuous(to: "export")
      _reader, writer = IO.pipe
      nil until writer.write_nonblock("x" * 4096, exception: false) == :wait_writable
      writing = Queue.new
      server = Thread.new { writing.pop && asleep(Thread.main) && writer.close }
      trap("TERM") do
        writing << true
        writer << "x"
      rescue IOError, ThreadError
        server.join
      end
      Process.kill("TERM", Process.pid)
      server.join
    RUBY
    expect(outcome.status).to be_exited
  end

  it "exports while it waits for a signal with deadlock detection turned off" do
    expect(answer_of(<<~RUBY, time_limit: 60)).to be >= 3
      Thread.ignore_deadlock = true
      export, signals = Profiler.continuous(to: "export", every: 0.05), Queue.new
      trap("USR1") { signals << true }
      spawn("until [ $(ls export | wc -l) -ge 3 ]; do sleep 0.05; done; kill -USR1 \#{Process.pid}")
      signals.pop
      answer export.stats[:windows]
    RUBY
  end
end

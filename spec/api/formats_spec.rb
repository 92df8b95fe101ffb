# frozen_string_literal: true

require "json"

RSpec.describe StackprofRs::Profile, :in_folder do
  let(:profile) { described_class.read("#{ROOT}/spec/fixtures/version_1.pb.gz") }

  def folded(text) = described_class.read(StringIO.new(text))

  # A script in this folder that calls into a gem, profiled in a process of its own.
  def shop_profile
    FileUtils.mkdir_p(["app", "gems/work-1.0.0"])
    File.write("gems/work-1.0.0/work.rb", File.read("#{ROOT}/spec/support/work.rb"))
    File.write("app/shop.rb", "class Shop\n  def checkout\n    burn(0.02)\n    first_job(0.06) # <b>\n  end\nend\n")
    profile_of(<<~RUBY)
      %w[./gems/work-1.0.0/work ./app/shop].each { require _1 }
      Profiler.profile { Shop.new.checkout }
    RUBY
  end

  describe "#write" do
    starts = { "a.html" => "<!DOCTYPE", "a.folded" => "(unsampled) ", "a.json" => "[\n{", "a.firefox.json" => '{"meta"',
               "a.firefox.json.gz" => "\x1F\x8B".b, "a.md" => "Profile: ", "a.txt" => "Profile: " }

    it "knows each format by its name" do
      starts.each_key { |name| profile.write(name, metric: :wall) }
      expect(starts.to_h { |name, start| [name, File.binread(name, start.size)] }).to eq(starts)
      expect(Zlib.gunzip(File.binread("a.firefox.json.gz"))).to eq(File.binread("a.firefox.json"))
      expect { profile.write("a.pb.gz", metric: :wall) }.to raise_error(ArgumentError, /takes no metric/)
    end

    it "gives a valid file of no samples" do
      empty = profile.filter(thread: "none")
      expect([empty.to_folded, JSON.parse(empty.to_firefox)["threads"].size]).to eq(["", 1])
      expect(JSON.parse(empty.to_tef).map { |event| event["ph"] }).to eq(["M"])
      expect([empty.to_s, empty.to_markdown]).to all(include("No function has any cpu"))
    end

    it "writes every format inside a trap handler", :untyped do
      sizes = answer_of(<<~RUBY)
        profile = Profiler.profile { burn(0.02) }
        sizes = nil
        trap("USR1") { sizes = #{starts.keys}.map { |name| profile.merge(profile).write(name) && File.size(name) } }
        Process.kill("USR1", Process.pid)
        sleep 0.01 until sizes
        answer sizes
      RUBY
      expect(sizes).to all(be_positive)
    end

    it "refuses to put a difference on a timeline" do
      expect { profile.diff(profile).to_tef }.to raise_error(Profiler::UnsupportedError, /difference; use .html/)
    end
  end

  describe "#to_folded" do
    it "has the values that go tool pprof finds, and comes back with them" do
      theirs = go_top(:wall, "#{ROOT}/spec/fixtures/version_1.pb.gz")
      [profile.to_folded(metric: :wall), Zlib.gzip(profile.to_folded(metric: :wall))].each do |file|
        expect(folded(file).top(limit: nil).to_h { [_1.name, [_1.self_value, _1.total_value]] }).to eq(theirs)
      end
    end
  end

  describe "#to_tef" do
    it "has calls, states and spans on tracks of their own" do
      events = JSON.parse(profile.to_tef)
      tracks = events.select { |event| event["name"] == "thread_name" }.to_h { [_1["tid"], _1["args"]["name"]] }
      on = events.select { |event| event["ph"] == "X" }.group_by { |event| tracks[event["tid"]] }
      query = profile.spans.find { |span| span.kind == "sql" }
      expect(on["worker: spans"]).to include(
        include("name" => "User Load", "cat" => "sql", "dur" => be_within(0.001).of(query.duration * 1e6),
                "ts" => be_within(0.001).of((query.started_at - profile.started_at) * 1e6))
      )
      expect(on["worker"]).to include(include("name" => "Kernel#sleep", "dur" => be_within(2000).of(20_000)))
      expect(on["worker: state"]).to include(include("name" => "blocked", "args" => { "tenant" => "acme" }))
    end

    it "lays totals end to end" do
      calls = JSON.parse(folded("a;b 2\nc 1\na;d 3\n").to_tef).select { |event| event["ph"] == "X" }
      expect(calls.map { |call| call.values_at("name", "ts", "dur") })
        .to eq([["a", 0, 5000], ["b", 0, 2000], ["d", 2000, 3000], ["c", 5000, 1000]])
    end
  end

  describe "#to_s" do
    it "shows the app's lines where gems run, and a method's source" do
      shop = shop_profile
      expect(shop.to_s).to match(%r{Hottest lines in the app.*\n.*Shop#checkout +app/shop.rb:4$})
      expect(shop.to_s(method: "checkout")).to match(/ 2 +def checkout\n.*% +3 +burn.*\n.*% +4 +first_.*\n +5 +end\n\n/)
        .and match(/Callees.*\n.*Work#first_job +work-1.0.0.*\n.*Work#burn/)
      expect(shop.to_html).to include("(0.06) # \\u003cb>")
      expect(shop.to_html(source: false)).not_to include("(0.06) #")

      File.utime(Time.now + 60, Time.now + 60, "app/shop.rb")
      expect(shop.to_s(method: /^Shop/)).to include("it may have changed")
      File.delete("app/shop.rb")
      expect(shop.to_s(method: "Shop#checkout")).to match(/source is not on this machine.*\n.*% +3\n.*% +4\n/)
    end

    it "finds the source of another machine's profile, and quotes nothing but code" do
      FileUtils.mkdir_p("app")
      %w[app.rb app.key].each { |name| File.write("app/#{name}", "secret\n" * 20) }
      whole = Zlib.gunzip(profile.to_pprof)
      moved = ->(name) { parse(whole.sub("\x0b/app/app.rb", "#{(name.size + 7).chr}/x/app/#{name}")) }
      expect(moved.call("app.rb").to_s(method: "compute")).to include("secret", "it may have changed")
      expect(moved.call("app.key").then { _1.to_s(method: "compute") + _1.to_html }).not_to include("secret")
    end

    it "leaves idle threads out of wall time, and says so, but keeps the app's worker that waits for I/O" do
      idler = Thread.new { Queue.new.pop }
      worker = Class.new { def fetch = IO.pipe { |reader, _| IO.select([reader], nil, nil, 0.2) } }.new # rubocop:disable Lint/IncompatibleIoSelectWithFiberScheduler
      Thread.pass until idler.stop?
      profile = Profiler.profile { Thread.new { worker.fetch }.join }
      expect(profile.to_s(metric: :wall)).to include("IO.select", "idle").and(satisfy { !_1.include?("Queue#pop") })
      expect(profile.to_s(metric: :wall, idle: true)).to include("Queue#pop")
    ensure
      idler.kill.join
    end

    it "gives a recursive method only its outermost callers, which add up to its total" do
      expect(folded("a;f;f;f 3\nb;f 1\n").to_s(method: "f")).to match(/Callers.*\n *3 .* a\n *1 .* b\n/)
      expect { profile.to_s(method: "none") }.to raise_error(ArgumentError, /method must match a function/)
    end

    it "has colour only when asked" do
      expect(profile.to_s(color: true)).to include("\e[1mObject#compute\e[0m")
      expect(profile.to_s(color: true).gsub(/\e\[\d+m/, "").gsub(/ +$/, "")).to eq(profile.to_s)
    end
  end

  describe "#to_markdown" do
    it "keeps names as text" do
      expect(folded("Integer#| 3\nKernel#` 1\n").to_markdown).to eq(<<~MARKDOWN)
        Profile: 4 samples

        | Self samples | Total samples | Function | File |
        | --: | --: | --- | --- |
        | 3 (75.0%) | 3 (75.0%) | `Integer#\\|` |  |
        | 1 (25.0%) | 1 (25.0%) | `` Kernel#` `` |  |
      MARKDOWN
    end
  end

  describe ".read" do
    it "agrees with go tool pprof on Go's own profiles", :any_ruby, :untyped do
      go_pprof("-h")
      File.write("main.go", <<~GO)
        package main
        import ("os"; "runtime"; "runtime/pprof")
        var kept [][]byte
        func grow(size int) { kept = append(kept, make([]byte, size)) }
        func main() {
          runtime.MemProfileRate = 1
          for size := 1; size < 300; size++ { grow(size * 100) }
          runtime.GC()
          pprof.WriteHeapProfile(os.Stdout)
        }
      GO
      File.binwrite("heap", run_command("go", "run", "main.go", time_limit: 300).out)
      heap = described_class.read("heap")
      size = go_pprof("-top", "-unit=B", "heap")[/^ *(\d+)B .* main\.grow/, 1].to_i
      expect([heap.default_metric, heap.top.first.to_a.values_at(0, 3)]).to eq([:inuse_space, ["main.grow", size]])
      expect(heap.to_s).to match(/MiB of inuse_space.*MiB +\d+\.\d%  main.grow +main.go/m)
    end
  end
end

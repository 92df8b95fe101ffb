# frozen_string_literal: true

RSpec.describe "Labels and spans" do
  def own_labels(profile, job)
    samples_of(profile, under: job).map { |sample| sample.labels.except(:thread_id, :thread_name, :state) }.uniq
  end

  it "return the block's value, with or without a recording" do
    expect(Profiler.with_labels(a: 1) { Profiler.span("work") { :value } }).to eq(:value)
  end

  it "nest, and are restored after an exception" do
    profile = Profiler.profile do
      Profiler.with_labels(tenant: "acme", plan: :free, user: 1) do
        Profiler.with_labels({ "plan" => :paid }, user: nil) { [first_job(0.05), raise(IOError)] }
      rescue IOError
        second_job(0.05)
      end
      descend(1) { burn(0.05) }
    end
    expect(own_labels(profile, "first_job")).to eq([{ plan: "paid", tenant: "acme" }])
    expect(own_labels(profile, "second_job")).to eq([{ plan: "free", tenant: "acme", user: "1" }])
    expect(own_labels(profile, "descend")).to eq([{}])
  end

  it "are seen on a thread that took them before the recording began, and on its waits" do
    thread = asleep(Thread.new { Profiler.with_labels(job: "mail") { descend(1) { sleep } } })
    profile = Profiler.profile { sleep 0.1 }
    thread.kill.join
    expect(own_labels(profile, "descend")).to eq([{ job: "mail" }])
  end

  it "follow the fiber, and add up to the thread's clock" do
    profile = Profiler.profile(threads: :current) do
      before = cpu_now
      fibers = Array.new(50) do |index|
        job = index.even? ? :first_job : :second_job
        Fiber.new { Profiler.with_labels(job:) { loop { Fiber.yield(send(job, 0.002)) } } }
      end
      5.times { fibers.each(&:resume) }
      cpu_now - before
    end
    %w[first_job second_job].each { |job| expect(own_labels(profile, job)).to eq([{ job: }]) }
    expect(profile.total(:cpu) / 1e9).to be_within(3).percent_of(profile.value)
  end

  it "ask a value for its text once, at the call, and survive one that has none" do
    calls = 0
    counted = Object.new.tap { |object| object.define_singleton_method(:to_s) { "call #{calls += 1}" } }
    broken = Class.new(Array) { %i[to_s hash name].each { |name| define_method(name) { raise name.to_s } } }
    stub_const("Broken", broken)
    changing = +"before"
    profile = Profiler.profile do
      Profiler.with_labels(counted:, broken: broken.new, bare: BasicObject.new, changing:) do
        changing.replace("after")
        first_job(0.1)
      end
    end
    expect(own_labels(profile, "first_job"))
      .to eq([{ counted: "call 1", broken: "#<Broken>", bare: "#<BasicObject>", changing: "before" }])
    expect(calls).to eq(1)
  end

  it "keep their text through collections and compaction, in any encoding" do
    texts = ["plain", "café", "café".encode("ISO-8859-1"), "café".encode("UTF-16LE"), "bytes".b]
    profile = profile_of(<<~RUBY)
      Profiler.profile(frequency: 10_000) do
        Marshal.load(#{Marshal.dump(texts).dump}.b).cycle(4).with_index do |text, round|
          Profiler.with_labels(round:, text:) { first_job(0.03) }
          round.even? ? GC.start(full_mark: false) : GC.compact
        end
      end
    RUBY
    expected = texts.cycle(4).with_index.map { |text, round| { round: round.to_s, text: text.encode("UTF-8") } }
    expect(own_labels(profile, "first_job")).to match_array(expected)
  end

  it "do not grow old in Ruby's heap while their samples wait for names" do
    promoted, sets = answer_of(<<~RUBY)
      recording = Profiler.start(frequency: 10_000)
      4.times { GC.start }
      before = GC.stat(:old_objects)
      200.times { |request| Profiler.with_labels(request:) { first_job(0.004) } }
      4.times { GC.start(full_mark: false) }
      answer [GC.stat(:old_objects) - before, recording.stop.each_sample.map { _1.labels[:request] }.uniq.size]
    RUBY
    expect(sets).to be > 120
    expect(promoted).to be < sets
  end

  it "refuse the names that the profiler sets" do
    expect { Profiler.with_labels(state: "busy") { nil } }.to raise_error(ArgumentError, /label state/)
  end

  it "put spans on the timeline, also when the block raises, and keep them in the file" do
    profile = Profiler.profile do
      Profiler.span("request") { Profiler.span(:sql, name: "User Load", rows: 3) { sleep 0.05 } }
      expect { Profiler.span("failing") { raise IOError } }.to raise_error(IOError)
    end
    spans = profile.spans.reject { |span| span.kind == "gc" }
    expect(spans.map(&:kind)).to eq(%w[request sql failing])
    expect(spans[1]).to have_attributes(attributes: { name: "User Load", rows: "3" }, thread_id: Process.pid,
                                        thread_name: "main", duration: be_between(0.05, spans[0].duration))
    expect(parse(profile.to_pprof).spans).to eq(profile.spans)
  end
end

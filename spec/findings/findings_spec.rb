# frozen_string_literal: true

require_relative "../support/diagnosing"

RSpec.describe "Findings", :in_folder do
  include Diagnosing

  let(:profile) { diagnosed(<<~RUBY) }
    require "socket"
    def nap = sleep(0.5)
    def listen = UNIXSocket.pair.then { |ours, theirs| ours.wait_readable(0.3) && theirs }
    watched { nap; listen }
  RUBY

  it "are ranked by time, each with its line, a sentence and a remedy" do
    sleeping, waiting = findings_of(profile)
    expect(sleeping.to_h).to match(
      kind: :sleep, seconds: be_within(0.08).of(0.53), share: be_within(1e-6).of(sleeping.seconds / profile.duration),
      count: nil, culprit: nil, summary: /\A\d+ ms in sleep, from app.rb:2 in Object#nap\z/, remedy: /\A[A-Z].*\.\z/,
      **line_with("def nap")
    )
    expect(waiting).to have_attributes(kind: :io_wait, seconds: be_within(0.08).of(0.33), **line_with("def listen"))
    expect(sleeping.to_s).to eq("#{sleeping.summary}. #{sleeping.remedy}")
  end

  it "lead a capture's text, the report and the Markdown report" do
    first = profile.findings.first
    capture = Profiler::Capture.new(profile)
    expect(capture.cause).to eq(first.summary)
    expect(capture.to_s.lines(chomp: true).first(2)).to match([end_with(": #{first.summary}"), "    #{first.remedy}"])
    profile.write("a.pb.gz")
    expect(stackprof_rs("report", "a.pb.gz").out.lines(chomp: true)[2,
                                                                    2]).to eq(["1. #{first.summary}",
                                                                               "   #{first.remedy}"])
    expect(profile.to_markdown.lines[2]).to match(/\A1\. \d+ ms in sleep, from app.rb:2 in Object\\#nap\\\n/)
  end

  it "are none for a quick call, a difference, or counts without time" do
    quick = diagnosed("watched(slower_than: 0) { 1000.times.sum }")
    expect([quick, profile.diff(profile), parse("a;b 5\n")].map { findings_of(_1) }).to all(be_empty)
    expect(Profiler::Capture.new(quick).cause).to be_a(String)
  end

  it "leave out a profile's idle threads" do
    findings = findings_of(diagnosed(<<~RUBY))
      [-> { sleep }, -> { Queue.new.pop }].each { Thread.new(&_1) }
      Thread.new(*IO.pipe.tap { $pipe = _1 }.first(1), &:read)
      def work = 8_000_000.times.sum { _1 * _1 }
      Thread.pass until (Thread.list - [Thread.current]).all?(&:stop?)
      Profiler.profile { Thread.new { work }.join }
    RUBY
    expect(findings).to match([have_attributes(kind: :hot_code, **line_with("def work"))])
  end

  it "do not give all of a line's time to a method that has only most of it", :linux do
    findings = findings_of(diagnosed(<<~RUBY))
      def spin(seconds) = (wall_now + seconds).then { |finish| yield while wall_now < finish }
      text = "a" * 1_000_000
      watched { 10.times { spin(0.03) { text.sum(64) }; spin(0.01) { text.count("b-d") } } }
    RUBY
    expect(findings.first).to have_attributes(kind: :hot_code, summary: /mostly in String#sum/)
  end

  it "name the library's method that a line calls, unless one leaf has half of its time" do
    FileUtils.mkdir_p("gems/toil-1.0")
    # Steps of one length can keep time with the sampler's timer, which then finds the same step again and again.
    steps = (1..5).map { |step| "def self.step#{step} = (n = rand(40_000); n -= 1 while n > 0)" }
    File.write("gems/toil-1.0/toil.rb",
               "module Toil; #{steps.join(";")}; def self.all = (step1; step2; step3; step4; step5); end")
    toil = diagnosed(%(load "\#{Dir.pwd}/gems/toil-1.0/toil.rb"\nwatched(slower_than: 0) { 300.times { Toil.all } }))
    expect(findings_of(toil).first.summary).to match(/ in Toil.all, from app.rb:2/)
    expect(Profiler::Capture.new(toil).to_s).to match(/running +app.rb:2 .* > Toil.all$/)
  end

  it "show a template by its file, as reports do" do
    page = diagnosed(<<~RUBY)
      view = Class.new
      view.class_eval("def _app_views_issues__list_html_erb__1234567890_120 = sleep(0.2)", "\#{Dir.pwd}/app/views/issues/_list.html.erb")
      watched { view.new._app_views_issues__list_html_erb__1234567890_120 }
    RUBY
    texts = [Profiler::Capture.new(page).to_s, page.to_s, page.to_markdown, page.to_s(method: "issues/_list.html.erb")]
    expect(texts).to all(include("issues/_list.html.erb"))
    expect(texts.join).not_to include("_html_erb")
  end

  # The rival shares the call's one CPU, and the kernel's own count is the truth.
  { "Ruby code" => "burn(0.3)",
    "C code without the GVL" => "6.times { Zlib::Deflate.deflate(text) }" }.each do |name, work|
    it "say that #{name} waited for a CPU, with no scheduler: true", :linux do
      starved = diagnosed(<<~RUBY)
        require "zlib"
        def delay = File.read("/proc/thread-self/schedstat").split[1].to_i / 1e9
        text = Random.new(1).bytes(1 << 19).unpack1("H*")
        cpu = File.read("/proc/self/status")[/^Cpus_allowed_list:.*?(\\d+)$/, 1]
        system("taskset", "-pc", cpu, Process.pid.to_s, out: File::NULL)
        rivals = Array.new(2) { spawn("timeout", "30", "sh", "-c", "while :; do :; done") }
        watched { before = delay; #{work}; File.write("delay", delay - before) }.tap { Process.kill("TERM", *rivals) }
      RUBY
      truth = File.read("delay").to_f
      expect(Profiler::Capture.new(starved).preempted).to be_within(0.25 * truth).of(truth)
      expect(starved.findings.map(&:kind)).to eq(%i[cpu_starved hot_code])
    end
  end
end

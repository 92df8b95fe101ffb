# frozen_string_literal: true

require "openssl"
require_relative "../support/ingest_server"

RSpec.describe "Profiler.continuous to Pyroscope", :any_ruby, :in_folder do
  let(:server) { IngestServer.new }
  let(:log) { [] }

  before { Profiler.logger = Struct.new(:lines) { def error(line) = lines << line }.new(log) }

  after do
    @exporter&.stop(timeout: 0)
    server.close
    Profiler.logger = nil
  end

  def export(to: server.url, **options) = @exporter = Profiler.continuous(service: "shop", to:, **options)

  def flush = @exporter.flush(timeout: 60)

  it "sends CPU and wall time apart, with credentials, and with labels that the server takes" do
    export(to: "#{server.url("me:p%40ss+")}/base/", tenant: "team", version: "1,2}", headers: { "X-Token" => "t" })
    labels = { "a-b" => "é" * 3000, "host" => "other", "__x" => 1, **("m".."zz").first(40).to_h { [_1, 1] } }
    Profiler.with_labels(labels) { first_job(0.1) }
    expect(flush).to be(true)
    expect(server.uploads.map { [_1.path, _1.status, _1.profile.metrics] })
      .to eq([["/base/ingest", 200, [:cpu]], ["/base/ingest", 200, [:wall]]])
    upload = server.uploads.first
    expect(upload.headers)
      .to include("authorization" => "Basic bWU6cEBzcys=", "x-scope-orgid" => "team", "x-token" => "t")
    expect(upload.series).to include("version" => "1_2_", "host" => Etc.uname[:nodename])
    expect(upload.profile.labels.keys).to include(:a_b, :state).and(satisfy { !_1.include?(:thread_id) })
    expect(upload.profile.total(:cpu) / 1e9).to be >= 0.09
  end

  it "sends memory by itself, with the class as a frame" do
    skip Profiler.unavailable[:allocations] unless Profiler.capabilities[:allocations]
    answer_of(<<~RUBY)
      exporter = Profiler.continuous(to: "#{server.url}", allocations: true)
      300_000.times { Array.new(1) }
      exporter.stop(timeout: 60)
    RUBY
    memory = server.accepted(:alloc_objects).first
    expect([memory.metrics, memory.top.map(&:name)]).to match([[:alloc_objects], include("(new Array)")])
    expect(server.uploads.map { server.period_type(_1) }.uniq).to eq([%w[cpu nanoseconds], %w[space bytes]])
  end

  it "splits a window that is past the limits, and loses nothing" do
    export
    window = parse(Array.new(17_000) { "main;#{"f" * 400}#{_1} 3\n" }.join).to_pprof
    # Folded stacks have counts and no time, so the metric is renamed, and pprof's field 9 is added.
    window = Zlib.gzip(Zlib.gunzip(window).b.sub("\x07samples", "\x03cpu") + "\x48\x80\x80\x80\x80\x7f".b)
    allow(@exporter.instance_variable_get(:@recorder)).to receive(:serialize).and_return([Time.now, Time.now, window])
    expect(flush).to be(true)
    expect(server.accepted(:cpu).map { _1.total(:cpu) }).to have_attributes(sum: 51_000, size: be > 1)
  end

  it "gives the same window of different workers different times within it" do
    window = Profiler::StackRecorder.new.then { |recorder| recorder.record { burn(0.3) }.then { recorder.serialize } }
    export
    allow(@exporter.instance_variable_get(:@recorder)).to receive(:serialize).and_return(window)
    8.times { flush }
    expect(server.accepted(:cpu).map(&:started_at)).to have_attributes(size: be >= 5).and all(be_between(*window[0, 2]))
  end

  it "tries again after a 422 that tells of an outage, but not of a bad profile" do
    export
    server.script.push(:outage, :invalid)
    burn(0.05)
    eventually { @exporter.flush(timeout: 0.05) }
    expect(@exporter.stats).to include(retries: 1, dropped: 1, last_error: /422.*invalid_argument/)
  end

  it "tries again after 408, 429, 5xx and a reset, but not after a refusal, and logs no secret" do
    export(to: server.url("me:SECRET"), headers: { "X-Token" => "SECRET2" })
    burn(0.05)
    server.script.push(408, 429, 503, :reset)
    eventually { @exporter.flush(timeout: 0.05) }
    expect(server.uploads.first(5).map(&:body).uniq.size).to eq(1)
    expect(@exporter.stats).to include(retries: 4, dropped: 0)
    server.script.push(401)
    burn(0.05)
    expect(flush).to be(false)
    expect(@exporter.stats).to include(retries: 4, dropped: 1, last_error: /401 you sent/)
    expect([log, @exporter.stats, @exporter].inspect).to include("401").and(satisfy { !_1.match?(/SECRET|bWU6/) })
  end

  it "bounds its queue while nothing listens, and catches up afterwards" do
    server.close
    export
    100.times { burn(0.001) || @exporter.flush(timeout: 0) }
    expect(@exporter.stats).to include(queued: be <= 65, dropped: be >= 35)
    eventually { @exporter.stats[:last_error]&.include?("ECONNREFUSED") }
    revived = IngestServer.new(port: URI(server.url).port)
    flush
    expect(@exporter.stats).to include(queued: 0, delivered: 101 - @exporter.stats[:dropped])
  ensure
    revived&.close
  end

  it "lets the program end while the server hangs", :exhaustive do
    server.script.push(:hang)
    outcome = run_ruby(<<~RUBY)
      at_exit { answer(wall_now - $ended) }
      Profiler.continuous(to: "#{server.url}")
      burn(0.05)
      $ended = wall_now
    RUBY
    expect(outcome).to have_attributes(value: be_between(2, 15), err: /was dropped/, status: be_success)
  end

  context "with TLS" do
    let(:key) { OpenSSL::PKey::EC.generate("prime256v1") }
    let(:certificate) do
      OpenSSL::X509::Certificate.new.tap do |made|
        made.subject = made.issuer = OpenSSL::X509::Name.parse("/CN=127.0.0.1")
        made.public_key = key
        made.not_after = (made.not_before = Time.now - 60) + 3600
        made.sign(key, "SHA256")
      end
    end
    let(:server) { IngestServer.new(tls: OpenSSL::SSL::SSLContext.new.tap { _1.add_certificate(certificate, key) }) }

    it "sends only to a server that it trusts" do
      export(every: 0.02)
      eventually { @exporter.stats[:last_error]&.include?("certificate verify failed") }
      expect(@exporter.stop(timeout: 0) && server.uploads).to be_empty
      File.write("ca.pem", certificate.to_pem)
      export(ca_file: "ca.pem")
      burn(0.05)
      expect([flush, server.uploads.size]).to eq([true, 2])
    end
  end

  it "labels samples with the outermost OpenTelemetry span" do
    profile = profile_of(<<~RUBY)
      # As much of the API as is used.
      module OpenTelemetry
        module Context
          def self.attach(context) = (@stack ||= []).push(context).size
          def self.detach(_token) = @stack.pop
        end
        Trace = Module.new { def self.current_span(context) = context }
        Span = Struct.new(:hex_span_id) do
          def recording? = true
          def context = self
          def set_attribute(*) = nil
        end
      end
      def in_span(id) = OpenTelemetry::Context.attach(OpenTelemetry::Span.new(id)).then { yield; OpenTelemetry::Context.detach(_1) }
      Profiler.continuous(to: "out")
      Profiler.profile { in_span("aa") { in_span("bb") { burn(0.02) }; first_job(0.03) }; second_job(0.03) }
    RUBY
    ids = %w[first_job second_job].map { |under| samples_of(profile, under:).map { _1.labels[:span_id] }.uniq }
    expect([*ids, profile.labels[:span_id]]).to eq([["aa"], [nil], ["aa"]])
  end
end

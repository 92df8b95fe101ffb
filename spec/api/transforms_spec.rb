# frozen_string_literal: true

RSpec.describe StackprofRs::Profile, :in_folder do
  before(:context) do
    @shop = Profiler.profile(metadata: { app: "shop", run: 1 }) do
      named_thread("mailer") { Profiler.with_labels(tenant: "acme") { first_job(0.02) } }.join
      { "acme" => :first_job, "zürich" => :second_job }.each do |tenant, job|
        Profiler.with_labels(tenant:) { Profiler.span("job", name: job) { send(job, 0.04) } }
      end
      sleep 0.02
    end
    @later = Profiler.profile(metadata: { app: "shop", run: 2 }) { Profiler.span("job") { second_job(0.1) } }
  end

  let(:shop) { @shop }
  let(:later) { @later }

  def wall_of(profile) = profile.total(:wall) / 1e9

  def self_values(profile, metric = :cpu)
    sums = profile.top(metric:, limit: nil).group_by(&:name).transform_values { |rows| rows.sum(&:self_value) }
    sums.reject { |_, value| value.zero? }
  end

  def jobs_of(profile) = profile.spans.select { |span| span.kind == "job" }

  describe "#filter" do
    it "keeps the samples that go tool pprof keeps" do
      shop.write("shop.pb.gz")
      theirs = go_top(:cpu, "-tagfocus=tenant=acme", "shop.pb.gz").transform_values(&:first).reject { |_, v| v.zero? }
      expect(self_values(shop.filter(labels: { tenant: "acme" }))).to eq(theirs)
    end

    it "takes values, patterns, alternatives and nil, and wants every label to match" do
      expect(shop.labels).to include(tenant: contain_exactly("acme", "zürich"), thread_name: include("mailer"))
      [:zürich, /^z/, %w[zürich none], "zürich".encode("ISO-8859-1"), "zürich".b].each do |tenant|
        expect(wall_of(shop.filter(labels: { "tenant" => tenant }))).to eq(seconds_of(shop, :wall, tenant: "zürich"))
      end
      parts = [nil, //].map { |tenant| shop.filter(labels: { tenant: }).total(:wall) }
      expect(parts).to all(be_positive).and have_attributes(sum: shop.total(:wall))
      both = { tenant: "acme", thread_name: "main", state: "running" }
      expect(wall_of(shop.filter(labels: both))).to eq(seconds_of(shop, :wall, **both)).and be_positive
    end

    it "picks threads by name, pattern, id or object" do
      ["main", /^main/, Process.pid, Process.pid.to_s, Thread.main, %w[main none]].each do |thread|
        expect(wall_of(shop.filter(thread:))).to eq(seconds_of(shop, :wall, thread_name: "main"))
      end
    end

    it "keeps the spans of the time that it keeps" do
      expect(jobs_of(shop.filter(labels: { tenant: "zürich" })).map(&:attributes)).to eq([{ name: "second_job" }])
      expect([jobs_of(shop.filter(thread: "mailer")), shop.filter.spans]).to eq([[], shop.spans])
    end

    it "gives an empty profile when nothing matches" do
      expect(parse(shop.filter(labels: { region: "eu" }).to_pprof)).to have_attributes(top: [], metadata: shop.metadata)
      expect { shop.filter(labels: "acme") }.to raise_error(ArgumentError, /labels must be a Hash/)
    end
  end

  describe "#merge" do
    it "sums as go tool pprof does" do
      { "a.pb.gz" => shop, "b.pb.gz" => later }.each { |name, profile| profile.write(name) }
      theirs = go_top(:cpu, "a.pb.gz", "b.pb.gz").transform_values(&:first).reject { |_, value| value.zero? }
      expect(self_values(shop.merge(later))).to eq(theirs)
      expect(shop.merge([later] * 3, later).total(:wall)).to eq(shop.total(:wall) + (4 * later.total(:wall)))
    end

    it "keeps times across clocks, and only the facts that hold for all" do
      old = described_class.read("#{ROOT}/spec/fixtures/version_1.pb.gz")
      merged = parse(later.merge(old).to_pprof)
      expect(merged.spans).to match_array(old.spans + later.spans)
      expect(merged.each_sample.filter_map(&:time)).to eq([later, old].flat_map { _1.each_sample.filter_map(&:time) })
      expect(merged).to have_attributes(started_at: [old, later].map(&:started_at).min, pid: nil, metadata: {})
      expect(later.merge(shop)).to have_attributes(
        metadata: { app: "shop" }, pid: Process.pid,
        duration: be_within(1e-6).of(later.started_at - shop.started_at + later.duration)
      )
    end

    it "leaves out a metric that some lack, and says so" do
      merged = shop.merge(parse(Profiler::StackRecorder.new(cpu_time_enabled: false).serialize!))
      expect([merged.metrics, merged.total(:cpu)]).to eq([%i[samples wall], nil])
      expect(merged.stats[:notes]).to include(%r{Left out.*cpu/nanoseconds})
      expect { shop.merge("b.pb.gz") }.to raise_error(ArgumentError, "merge needs a Profile, not String")
    end
  end

  describe "#diff" do
    it "holds each function's change, the greatest first whatever its sign" do
      change = later.diff(shop)
      expect(change.total(:cpu)).to eq(later.total(:cpu) - shop.total(:cpu))
      totals = change.top(limit: nil).to_h { |row| [row.name, row.total_value / 1e9] }
      expect(totals["Work#first_job"]).to eq(-seconds_of(shop, :cpu, under: "first_job"))
      expect(totals["Work#second_job"]).to be_positive
      expect(change.top(metric: :wall).map { |row| row.self_value.abs }).to satisfy { _1 == _1.sort.reverse }
      expect(shop.diff(shop).top).to be_empty
      expect { change.diff(shop) }.to raise_error(ArgumentError, /already a difference/)
    end

    it "is to go tool pprof what its own -diff_base is" do
      { "old" => shop, "new" => later, "change" => later.diff(shop) }.each { |name, profile| profile.write(name) }
      total = ->(*files) { go_pprof("-top", "-unit=ns", "-nodefraction=0", *files)[/accounting for .* total/] }
      expect(total.call("change")).to eq(total.call("-diff_base=old", "new")).and include(shop.total(:cpu).to_s)
    end
  end
end

# frozen_string_literal: true

require_relative "support/servers"

RSpec.describe "The example Rails app under Puma", :in_folder do
  include Servers

  before { skip_without("rails", "active_record", "sqlite3", "puma") }

  def process_cpu(pid) = File.read("/proc/#{pid}/stat").rpartition(")").last.split[11, 2].sum(&:to_f) / 100

  # Returns what the kernel says that the server had used when the load ended.
  def serve(*command)
    cpu = nil
    outcome = serve_example(*command, *gem_command("puma"), "--pidfile", File.expand_path("pid")) do
      Array.new(5) { Thread.new { request_all } }.each(&:join)
      cpu = process_cpu(File.read("pid").to_i)
    end
    [outcome, cpu]
  end

  def request_all
    Net::HTTP.start("127.0.0.1", port, nil) do |http|
      20.times { %w[/posts /search?q=stack /export].each { |path| http.get(path).value } }
    end
  end

  it "gives a true profile that go tool pprof opens", :exhaustive do
    path = File.expand_path("app.pb.gz")
    outcome, cpu = serve(RbConfig.ruby, "#{ROOT}/exe/stackprof-rs", "run", "-o", path, "--")
    expect(outcome.err).to include("wrote")
    profile = Profiler::Profile.read(path)

    # It also holds the shutdown, and lacks Ruby's own start.
    expect(profile.total(:cpu) / 1e9).to be_within(10).percent_of(cpu)
    expect(seconds_of(profile, :wall, under: "SearchIndex.refresh", state: "blocked")).to be_between(1.1, 2.5)
    expect(seconds_of(profile, :cpu, under: "PostsController#export", leaf: "Zlib::Deflate.deflate", state: "native"))
      .to be > 0.6 * seconds_of(profile, :cpu, under: "PostsController#export")
    n_plus_one = samples_of(profile, under: "_app_views_posts_index_html_erb")
    expect(n_plus_one.map { |sample| sample.labels[:thread_name] }.uniq.grep(/puma/).size).to be >= 2
    lines = n_plus_one.map { |sample| sample.frames.find { |frame| frame.file&.end_with?("index.html.erb") }.line }
    expect(lines.tally.max_by(&:last).first).to eq(5)
    expect(go_top(:cpu, path).keys).to include("PostsController#export", /#_app_views_posts_index_html_erb\z/)
  end
end

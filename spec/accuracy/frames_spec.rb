# frozen_string_literal: true

RSpec.describe "Frames", :in_folder do
  def profile_file(source, name: "app.rb", **options)
    File.binwrite(name, source)
    profile_of("Profiler.profile { load #{File.expand_path(name).dump} }", **options)
  end

  it "have names, files and lines, leaf first" do
    profile = profile_file(<<~RUBY)
      module Shop
        class Cart
          def self.check_out
            new.total
          end

          def total
            Probe.spin_with_gvl(100)
          end
        end
      end
      Shop::Cart.check_out
    RUBY
    file = File.realpath("app.rb")
    expect(samples_of(profile, leaf: "Probe.spin_with_gvl").first.frames.first(4).map(&:to_a)).to eq(
      [["Probe.spin_with_gvl", nil, nil], ["Shop::Cart#total", file, 8], ["Shop::Cart.check_out", file, 4],
       ["<top (required)>", file, 12]]
    )
    expect(profile.top(limit: nil).find { |row| row.name == "Shop::Cart#total" }).to have_attributes(file:, line: 7)
  end

  it "have one root" do
    names = samples_of(profile_of("Profiler.profile { burn(0.05) }"), under: "burn").first.frames.map(&:name)
    expect(names.count("<main>")).to eq(1)
    expect(names.last).to eq("<main>")
  end

  it "keep both ends of 5,000" do
    profile = profile_of("Profiler.profile { descend(5000) { Probe.spin_with_gvl(100) } }")
    names = samples_of(profile, leaf: "Probe.spin_with_gvl").first.frames.map(&:name)
    expect([names.size, names.count("(truncated)"), names.last]).to eq([2048, 1, "<main>"])
    expect(profile.to_s).to include("Work#descend")
  end

  it "are cut to each recording's own max_depth" do
    whole = Profiler.start(max_depth: 10_000)
    short = Profiler.profile(max_depth: 9) { descend(3000) { burn(0.1) } }
    expect(samples_of(short, under: "burn").map { |sample| sample.frames.size }.uniq).to eq([9])
    expect(samples_of(whole.stop, under: "burn").map { |sample| sample.frames.size }).to all(be > 3000).and be_any
  end

  it "stay text in any encoding, and with any punctuation" do
    awkward = "a;b \"c\"\n<script>\e[31m"
    profile = profile_file(<<~RUBY.encode("Shift_JIS"), name: "caf\xE9;x.rb".b)
      # encoding: Shift_JIS
      def 計算 = burn(0.1)
      Thread.current.name = "caf\\xE9".force_encoding("ISO-8859-1")
      Profiler.with_labels(#{awkward.dump} => "\\xFF".b, wide: "\\u00e9".encode("UTF-16LE")) { 計算 }
      eval("def evaled = burn(0.1); evaled", nil, #{awkward.dump})
    RUBY
    sample = samples_of(profile, under: "計算").first
    expect(sample.frames.find { |frame| frame.name == "Object#計算" }.file).to end_with('caf\xE9;x.rb')
    expect(sample.labels).to include(thread_name: "café", awkward.to_sym => '\xFF', wide: "é")
    expect(profile.top(limit: nil).map(&:file)).to include(awkward)
    expect(profile.to_s(limit: nil)).to include('a;b "c"\n<script>\u{1b}[31m')
    expect(go_top(:cpu, profile.write("odd.pb.gz") && "odd.pb.gz")).to include("Object#計算")
  end

  it "are named alike in two boots, so that profiles merge" do
    %w[one.pb.gz two.pb.gz].zip(%w[_4412345678901234567_10240 __98765432109876543_9980]) do |path, id|
      profile_file(<<~RUBY).write(path)
        view = Class.new { def _app_views_posts_index_html_erb_#{id} = burn(0.1) }.new
        def view.render = _app_views_posts_index_html_erb_#{id}
        view.render
      RUBY
    end
    merged = go_top(:cpu, "one.pb.gz", "two.pb.gz")
    expect(merged.keys.grep(/erb|render/)).to contain_exactly("#<Class>#_app_views_posts_index_html_erb",
                                                              "#<#<Class>>.render")
    expect(merged["#<Class>#_app_views_posts_index_html_erb"].last).to be > 1.5e8
  end
end

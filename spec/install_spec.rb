# frozen_string_literal: true

RSpec.describe "Installing the gem outside the checkout", :any_ruby, :in_folder do
  let(:program) { "def work = 3_000_000.times { _1 * 2 }; work" }
  let(:home) { File.expand_path("gem home") }
  let(:env) do
    { "GEM_HOME" => home, "GEM_PATH" => [home, *Gem.path].join(":"), "RUBYLIB" => nil, "BUNDLE_GEMFILE" => nil,
      "CARGO_TARGET_DIR" => nil, "PATH" => "#{File.dirname(RbConfig.ruby)}:#{ENV.fetch("PATH")}" }
  end

  def succeed(*command, env: self.env, **options)
    outcome = run_command(*command, env:, time_limit: 900, **options)
    raise "#{command.join(" ")} failed:\n#{outcome.out}#{outcome.err}" unless outcome.status.success?

    outcome.out
  end

  def gem(*arguments, **options)
    runner = [RbConfig.ruby, "-rrubygems/gem_runner", "-e", "Gem::GemRunner.new.run(ARGV)"]
    succeed(*runner, *arguments, **options)
  end

  def bundle(*arguments, **options) = succeed(RbConfig.ruby, Gem.bin_path("bundler", "bundle"), *arguments, **options)

  def install_built_gem(**options)
    gem("build", "stackprof_rs.gemspec", "--output", File.expand_path("built.gem"), chdir: ROOT)
    install("built.gem", **options)
  end

  def install(file, **options)
    gem("install", "--local", "--no-document", "--install-dir", home, "--bindir", "#{home}/bin", file, **options)
  end

  # Optimizing is most of a build's time, and the platform gem covers it. Cargo looks in every folder above the gem's.
  def skip_optimizing(*tables)
    Dir.mkdir(".cargo")
    File.write(".cargo/config.toml", tables.map { "[#{_1}]\nopt-level = 0\ndebug = false\n" }.join)
  end

  it "works from a built .gem, and leaves no build folder", :exhaustive do
    skip_optimizing("profile.release")
    install_built_gem
    succeed(RbConfig.ruby, "#{home}/bin/stackprof-rs", "run", "--", "ruby", "-e", program)
    expect(succeed(RbConfig.ruby, "#{home}/bin/stackprof-rs", "report", "profile.pb.gz")).to include("Object#work")
    page = 'print Profiler::Middleware.new(nil, authorize: :itself.to_proc).call("PATH_INFO" => "/profiler", ' \
           '"REQUEST_METHOD" => "GET").last.join, Profiler.profile {}.to_html'
    expect(succeed(RbConfig.ruby, "-rstackprof_rs", "-e", page)).to include("Slow requests", "canvas")
    expect(Dir.glob("**/target", base: home)).to be_empty
  end

  it "works from a git URL through Bundler", :exhaustive do
    files = Dir.chdir(ROOT) { Gem::Specification.load("stackprof_rs.gemspec").files + ["stackprof_rs.gemspec"] }
    Dir.mkdir("source")
    files.each { |file| FileUtils.install("#{ROOT}/#{file}", FileUtils.mkdir_p(File.dirname("source/#{file}")).first) }
    [%w[init -q], %w[add .], %w[-c user.name=spec -c user.email=spec@localhost commit -q -m gem]].each do |step|
      succeed("git", *step, chdir: "source")
    end
    File.write("Gemfile", %(gem "stackprof_rs", git: "file://#{File.expand_path("source")}"\n))

    # The example above builds from scratch, so this one may reuse the checkout's crates.
    target = File.expand_path(ENV.fetch("CARGO_TARGET_DIR", "target"), ROOT)
    skip_optimizing(*%w[stackprof-profile stackprof-linux stackprof_rs].map { "profile.release.package.#{_1}" })
    bundle("install", env: env.merge("CARGO_TARGET_DIR" => target))
    bundle("exec", "stackprof-rs", "run", "-o", "run.pb.gz", "--", "ruby", "-e", program)
    script = "require 'stackprof_rs'; Profiler.profile(out: 'api.pb.gz') { eval #{program.dump} }"
    bundle("exec", "ruby", "-e", script)
    %w[run.pb.gz api.pb.gz].each { |path| expect(Profiler::Profile.read(path).to_s).to include("Object#work") }
  end

  it "works from a platform gem, with no cargo or compiler on the PATH", :exhaustive do
    target = File.expand_path(ENV.fetch("CARGO_TARGET_DIR", "target"), ROOT)
    succeed(RbConfig.ruby, "-e", 'load Gem.bin_path("rake", "rake")', "gem:native",
            env: env.merge("CARGO_TARGET_DIR" => target, "OUT" => Dir.pwd), chdir: ROOT)
    Dir.mkdir("bare")
    File.symlink(RbConfig.ruby, "bare/ruby")
    bare = env.merge("PATH" => File.expand_path("bare"))
    install(*Dir["*.gem"], env: bare)
    succeed("ruby", "#{home}/bin/stackprof-rs", "run", "--", "ruby", "-e", program, env: bare)
    expect(succeed("ruby", "#{home}/bin/stackprof-rs", "report", "profile.pb.gz", env: bare)).to include("Object#work")
    expect(Dir.glob("**/*.rs", base: home)).to be_empty
  end

  { "a Mac" => [:RUBY_PLATFORM, "arm64-darwin24"], "a newer Ruby" => [:RUBY_VERSION, "4.1.0"] }.each do |where, faked|
    it "succeeds on #{where} though the build fails, and then passes through and says why" do
      File.write("fake.rb", "Object.send(:remove_const, :#{faked[0]}); #{faked[0]} = #{faked[1].dump}")
      there = env.merge("RUBYOPT" => "-r#{File.expand_path("fake.rb")}", "CARGO" => "/no/cargo")
      install_built_gem(env: there)
      expect(Dir.glob("**/*.so", base: home)).to be_empty
      expect(succeed(RbConfig.ruby, "-e", "require 'stackprof_rs'; p Profiler.with_labels(a: 1) { 2 }", env: there))
        .to eq("2\n")
      doctor = run_command(RbConfig.ruby, "#{home}/bin/stackprof-rs", "doctor", env: there)
      expect(doctor.out + doctor.err).to include("cargo was not found", "gem pristine stackprof_rs")
    end
  end
end

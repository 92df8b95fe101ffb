# frozen_string_literal: true

require "rubygems/package"
require "tmpdir"

# A gem for this platform that holds the extension, built for some Rubies, in place of its source.
class NativeGem
  def initialize(rubies)
    @rubies = rubies
  end

  # Returns the gem's path.
  def build(folder)
    Dir.mktmpdir("stackprof_rs") do |stage|
      @rubies.each { |ruby| compile(ruby, "#{stage}/lib") }
      spec = specification(Dir.glob("lib/stackprof_rs/[0-9]*/*", base: stage).sort)
      spec.files.each { |file| copy(file, stage) unless File.exist?("#{stage}/#{file}") }
      path = File.join(File.expand_path(FileUtils.mkdir_p(folder).first), spec.file_name)
      Dir.chdir(stage) { Gem::Package.build(spec, false, false, path) }
    end
  end

  private

  def copy(file, stage) = FileUtils.install(file, FileUtils.mkdir_p(File.dirname("#{stage}/#{file}")).first)

  def compile(ruby, into)
    script = 'CargoBuild.install(into: ARGV[0], target: ENV.fetch("CARGO_TARGET_DIR", "target"))'
    system({ "RUBYOPT" => nil }, ruby, "-r./ext/stackprof_rs/cargo_build", "-e", script, into, exception: true)
  end

  def specification(libraries)
    Gem::Specification.load("stackprof_rs.gemspec").dup.tap do |spec|
      spec.platform = platform
      spec.extensions = []
      spec.files = spec.files.grep_v(%r{\A(ext/|Cargo\.)}) + libraries
      spec.required_ruby_version = only(libraries.map { File.basename(File.dirname(_1)) }.uniq)
    end
  end

  # Without its version, a gem that was built on one macOS also serves the others. Without `-gnu`, RubyGems would give a
  # glibc build to Alpine, but before 3.3.22 it cannot install a gem that has it.
  def platform
    name = Gem::Platform.local.to_s.sub(/(?<=darwin)-\d+\z/, "")
    Gem.rubygems_version >= Gem::Version.new("3.3.22") ? name.sub(/linux\z/, "linux-gnu") : name
  end

  # RubyGems can leave out single versions but not a series, so a gap would offer the gem to a Ruby that it lacks.
  def only(versions)
    all = StackprofRs::Platform::TESTED
    missing = all[all.index(versions.first)..all.index(versions.last)] - versions
    abort "RUBIES must have no gap, and lacks #{missing.join(" and ")}" if missing.any?

    # Without `.dev`, the next Ruby's previews would get this gem, and not the source.
    [">= #{versions.first}", "< #{versions.last.succ}.dev"]
  end
end

desc "Build a gem in pkg/, which installs without Rust, for RUBIES=/path/to/ruby:/path/to/another (this Ruby)"
task "gem:native" do
  puts NativeGem.new(ENV.fetch("RUBIES", RbConfig.ruby).split(":")).build(ENV.fetch("OUT", "pkg"))
end

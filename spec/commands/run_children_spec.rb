# frozen_string_literal: true

require "fileutils"
require_relative "../support/servers"

RSpec.describe "The processes under stackprof-rs run", :in_folder do
  include Servers

  let(:ruby) { RbConfig.ruby }
  let(:series) { RUBY_VERSION[/\d+\.\d+/] }

  # Laid out as RubyGems may install it, with the extension apart. Returns the command.
  def install_in(folder)
    files = Dir.glob(%w[exe/* lib/**/*.rb], base: ROOT).to_h { [_1, "#{folder}/#{_1}"] }
    files["lib/stackprof_rs/#{series}/stackprof_rs.so"] = "#{folder}/built/stackprof_rs/#{series}/stackprof_rs.so"
    files.each { |from, to| FileUtils.install("#{ROOT}/#{from}", to.tap { FileUtils.mkdir_p(File.dirname(_1)) }) }
    [ruby, "-I#{folder}/built", "#{folder}/exe/stackprof-rs"]
  end

  def expect_profiled(outcome)
    expect(outcome).to have_attributes(out: "ran", status: be_success,
                                       err: /\A.*wrote profile.pb.gz\n.*to read it.*\n\z/)
  end

  ["plain", "with spaces"].each do |folder|
    it "are profiled when they replace or clear RUBYLIB, for a gem whose path is #{folder}" do
      run = [*install_in(folder), "run", "--"]
      File.write("Gemfile", "")
      env = { "BUNDLE_GEMFILE" => File.expand_path("Gemfile"), "TMPDIR" => Dir.pwd }
      bundle_exec = [ruby, Gem.bin_path("bundler", "bundle"), "exec"]
      [[], bundle_exec].product([%w[RUBYLIB=/none], %w[-u RUBYLIB]]) do |bundle, change|
        expect_profiled(run_command(*run, *bundle, "env", *change, ruby, "-e", "print :ran", env:))
      end
    end
  end

  it "can start Ruby after run has ended, and never load from a folder that others can write to" do
    Dir.mkdir(shared = "stackprof_rs-#{Process.euid}")
    File.chmod(0o777, shared)
    rubyopt = run_command(*install_in("a b"), "run", "printenv", "RUBYOPT", env: { "TMPDIR" => Dir.pwd }).out.chomp
    expect(Dir.children(shared)).to be_empty
    expect(run_command(ruby, "-e", "print :ran", env: { "RUBYOPT" => rubyopt })).to have_attributes(out: "ran")
  end

  it "run on a Ruby that the gem is not built for, with their own copy of the gem" do
    File.write("stackprof_rs.rb", "print defined?(StackprofRs) || :ran")
    File.write("other.rb", 'Object.send(:remove_const, :RUBY_VERSION); RUBY_VERSION = "2.7.8"')
    script = %(RUBYOPT="-r./other $RUBYOPT" "$0" -e '$: << "."; require "stackprof_rs"')
    expect(stackprof_rs("run", "sh", "-c", script, ruby))
      .to have_attributes(out: "ran", status: be_success, err: /not profiled: .* not built for ruby 2.7.8/)
  end

  it "are ranked by CPU time for the closing hint" do
    outcome = stackprof_rs("run", ruby, "-r#{ROOT}/spec/support/prelude", "-e", <<~RUBY)
      answer([0, 0.4, 0].map { |seconds| Process.wait(fork { burn(seconds) }) })
    RUBY
    expect(outcome.err.lines.last)
      .to end_with("busiest process: stackprof-rs report profile.#{outcome.value[1]}.pb.gz\n")
  end

  it "do not include Spring's server, which run says", :any_ruby, :exhaustive do
    skip_without("rails", "spring/version")
    FileUtils.mkdir_p(%w[bin config])
    File.write("Gemfile", "gem 'railties'\ngem 'spring'")
    File.write("config/application.rb", <<~RUBY)
      %w[logger rails].each { require _1 }
      class App < Rails::Application
        config.eager_load = config.cache_classes = false
        config.secret_key_base = "a"
      end
    RUBY
    File.write("config/environment.rb", "require_relative 'application'; App.initialize!")
    File.write("bin/rails", <<~RUBY)
      require "spring/binstub" unless defined?(Spring)
      APP_PATH = File.expand_path("config/application")
      %w[logger rails/commands].each { require _1 }
    RUBY
    env = { "PWD" => Dir.pwd, "SPRING_TMP_PATH" => Dir.pwd, "PATH" => "#{File.dirname(ruby)}:#{ENV.fetch("PATH")}" }
    command = [ruby, "bin/rails", "runner", "print :ran"]
    expect_profiled(stackprof_rs("run", *command, env: { **env, "DISABLE_SPRING" => "1" }))
    # The first starts the server, and the second finds it running. Spring may connect before its own server listens.
    outcomes = Array.new(2) { stackprof_rs("run", *command, env:) }.drop_while { _1.err.include?("ECONNREFUSED") }
    expect(outcomes).to all(have_attributes(out: "ran", err: /only Spring's client/)).and be_any
    expect(Dir["*.gz"]).to eq(["profile.pb.gz"])
  ensure
    run_command(*gem_command("spring"), "stop", env:) if env
  end
end

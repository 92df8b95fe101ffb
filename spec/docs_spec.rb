# frozen_string_literal: true

require_relative "record/programs"
require_relative "support/ingest_server"

RSpec.describe "The manual", :any_ruby, :in_folder do
  pages = Dir.glob("{README.md,docs/**/*.md}", base: ROOT).to_h { [_1, File.read("#{ROOT}/#{_1}", encoding: "UTF-8")] }
  blocks = ->(text, language) { text.scan(/^ *```#{language}\n(.*?)^ *```/m).flatten }
  # Commands that need a server, a display or a file of the reader's, and those that other specs run.
  elsewhere = Regexp.union("bin/", "rails_app", "taskset", "://", "-http=", "kernelshark", "flamegraph.pl", "BUILDID",
                           "--until", /\A(\w+=\S+ )*(rake|gem) /)
  # A spec may sample only what it starts.
  attaching = ->(command) { command.include?(" record ") && !command.include?(" -- ") }
  needs = { syscalls: /tracer|injector|syscalls|\btrace /, allocations: /alloc|heap/, high_frequency: /\brecord /,
            hardware_counters: /_instructions/, kernel_events: /record --within/ }

  define_method(:obstacle) do |code|
    needs.filter_map { |feature, use| unavailable[feature] if use.match?(code) }.first
  end

  let(:unavailable) { Profiler.unavailable }
  let(:stand_ins) { "#{ROOT}/spec/support/stand_ins.rb" }

  def in_test_framework(code)
    return code unless (framework = code[%r{stackprof_rs/(rspec|minitest)}, 1])

    first, *body = code.lines.reject { _1.include?("_instructions") && obstacle(_1) }
    opening = { "rspec" => "RSpec.describe(1) { it do", "minitest" => "Class.new(Minitest::Test) { def test_it" }
    ["require '#{framework}/autorun'", first, opening[framework], *body, "end }"].join("\n")
  end

  def prepare_files
    %w[app import export].each { File.write("#{_1}.rb", "require #{stand_ins.dump}; work") }
    File.write("suite.rb", "require 'rspec/autorun'; RSpec.describe('checkout') { it('pays') { sleep 0.05 } }")
    { "stackprof-rs" => "#{RbConfig.ruby} #{ROOT}/exe/stackprof-rs \"$@\"", "bundle" => 'shift; "$@"',
      "puma" => "ruby app.rb", "rake" => "ruby app.rb", "rspec" => "ruby suite.rb" }.each do |name, body|
      File.write(name, "#!/bin/sh\n#{body}\n", perm: 0o755)
    end
    File.symlink(NativePrograms.build("timer.c"), "app")
    answer_of("require #{stand_ins.dump}; write_profiles")
  end

  pages.each do |page, text|
    blocks.call(text, "ruby").each_with_index do |code, index|
      # Only `bin/setup exhaustive` installs Sidekiq.
      it "has Ruby that runs: #{page}, example #{index + 1}", exhaustive: code.include?("Sidekiq") do
        code = in_test_framework(code)
        skip obstacle(code) if obstacle(code)
        server = IngestServer.new
        File.write("example.rb", code.gsub("http://pyroscope:4040", server.url))
        outcome = run_ruby("require #{stand_ins.dump}; run_example")
        skip outcome.err if outcome.status.exitstatus == 77
        expect(outcome.status).to be_success, outcome.out + outcome.err
      ensure
        server&.close
      end
    end

    commands = blocks.call(text, "sh").flat_map(&:lines).map(&:strip).grep_v(elsewhere).reject(&attaching)
    next if commands.empty?

    it "has commands that run: #{page}", exhaustive: page != "README.md" do
      prepare_files
      commands.reject { obstacle(_1) }.each do |command|
        path = [Dir.pwd, File.dirname(RbConfig.ruby), ENV.fetch("PATH")].join(":")
        outcome = run_command("/bin/sh", "-c", command, env: { "PATH" => path })
        # The page says that trace-cmd crashes after it has filtered.
        worked = command.include?("report -F") ? outcome.out.include?("ruby_sample") : outcome.status.success?
        expect(worked).to be(true), "#{command}\n#{outcome.err}"
      end
    end
  end

  it "has links that lead to a page and a heading" do
    links = pages.flat_map { |page, text| text.scan(/\]\((?!http)([^)#]*)#?([^)]*)\)/).map { [page, *_1] } }
    broken = links.reject do |page, file, anchor|
      path = file.empty? ? "#{ROOT}/#{page}" : File.expand_path("#{ROOT}/#{page}/../#{file}")
      next File.exist?(path) if anchor.empty?

      headings = File.read(path, encoding: "UTF-8").scan(/^#+ (.*)/).flatten
      headings.any? { _1.downcase.delete("^a-z0-9 _-").tr(" ", "-") == anchor }
    end
    expect([links.size, broken]).to match([be > 50, []])
  end

  it "lists every page in the README" do
    expect(pages["README.md"].scan(%r{^\| \[.*\]\((docs/.*\.md)\)}).flatten).to match_array(pages.keys - ["README.md"])
  end
end

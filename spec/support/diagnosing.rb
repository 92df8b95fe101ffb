# frozen_string_literal: true

# Runs a program as the file app.rb in the current folder, and reads its findings.
module Diagnosing
  # `watched { }` gives the block's Capture.
  PRELUDE = <<~RUBY
    def watched(**options, &block)
      capture = nil
      watch = Profiler.watch(slower_than: 0.1, **options) { capture = _1 }
      watch.measure("call", &block)
      capture
    ensure
      watch.stop
    end
  RUBY

  # The profile that the program ends with, as it reads from a file.
  def diagnosed(source)
    @source = source
    File.write("app.rb", "$result = begin; #{source}\nend")
    profile_of("#{PRELUDE}\nload 'app.rb'\n$result.respond_to?(:profile) ? $result.profile : $result")
  end

  # Other specs share the CPUs, so time without one may rightly be the largest finding.
  def findings_of(profile) = profile.findings.reject { _1.kind == :cpu_starved }

  def line_with(text) = { file: end_with("app.rb"), line: @source.lines.index { _1.include?(text) } + 1 }
end

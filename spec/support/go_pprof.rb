# frozen_string_literal: true

# `go tool pprof`, as a reader that is not ours.
module GoPprof
  def go_pprof(*arguments)
    go = ENV.fetch("PATH").split(":").map { |folder| File.join(folder, "go") }.find { |path| File.executable?(path) }
    skip "Go is not installed" unless go

    outcome = run_command(go, "tool", "pprof", *arguments, time_limit: 300)
    raise "go tool pprof failed: #{outcome.err}" unless outcome.status.success?

    outcome.out
  end

  # Each function's flat and cumulative nanoseconds.
  def go_top(metric, *arguments)
    table = go_pprof("-top", "-unit=ns", "-nodefraction=0", "-sample_index=#{metric}", *arguments)
    table.scan(/^ *(\d+)(?:ns)? +\S+% +\S+% +(\d+)(?:ns)? +\S+% +(.+)$/).to_h do |own, all, name|
      [name, [own.to_i, all.to_i]]
    end
  end
end

# frozen_string_literal: true

# `go tool pprof`, as a reader that is not ours.
module GoPprof
  # `go tool` takes far longer to find pprof than pprof takes to run. The first call builds it, if Go has yet to.
  def self.program
    @program ||= unless system("go", "tool", "pprof", "-h", %i[out err] => File::NULL).nil?
                   IO.popen(%w[go tool -n pprof], &:read).chomp
                 end
  end

  def go_pprof(*arguments)
    skip "Go is not installed" unless GoPprof.program

    outcome = run_command(GoPprof.program, *arguments)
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

# frozen_string_literal: true

require_relative "program_run"

# Runs a RandomProgram with its watches, beside what a ProgramRun saw without them.
class WatchedRun < ProgramRun
  # The first difference in each program that has one, after the steps that led to it.
  def self.differences(programs)
    $VERBOSE = true
    Warning.define_singleton_method(:warn) { |text, **| Probes.warned(text) }
    # A process that has never had a watch has none of its hooks either.
    IO.popen("-", "rb") do |unwatched|
      next programs.filter_map { new(_1).difference_from(Marshal.load(unwatched)) } if unwatched # rubocop:disable Security/MarshalLoad

      programs.each { $stdout.write(Marshal.dump(ProgramRun.new(_1).observations)) }
      $stdout.flush
      exit!
    end
  end

  def initialize(program)
    super
    @watches = {}
    @captured = []
    @log = []
  end

  def difference_from(unwatched)
    Profiler.logger = self
    @program.steps.zip(unwatched).each_with_index do |(step, expected), index|
      toggle(step) if step.watch
      trouble = mismatch(observe(step), expected, index) || @log.grep(/Error/).first || missed_call(expected)
      return story(index, trouble) if trouble
    end
    nil
  ensure
    @watches.each_value { |watch, _| watch.stop }
  end

  def error(line) = @log << line

  private

  def toggle(step)
    return @watches.delete(step.watch).first.stop unless step.patterns

    watch = Profiler.watch(*step.patterns, slower_than: 0, counters: step.counters) { @captured << step.watch }
    @watches[step.watch] = [watch, step.patterns.map { _1.delete_prefix("#{@program.namespace}::") }]
  end

  def any_frozen? = @holders.each_value.any?(&:frozen?)

  # A method made of a Method object's Proc keeps the wrapper.
  def restored?(index) = @watches.empty? && @program.steps[..index].none? { _1.source&.include?("&M.") }

  # Some aliases of attributes have no source, so they are watched as C methods are.
  def stand_ins?(expected) = expected.any? { |key, value| key in [:stopped, _, _] and value.last.nil? }

  def mismatch(seen, expected, index)
    ignored = restored?(index) ? %i[due] : [:due, :stopped, *(%i[methods method] if stand_ins?(expected))]
    key = (seen.keys | expected.keys).find { !ignored.include?(_1[0]) && seen[_1] != expected[_1] }
    "#{key} is\n  #{seen[key].inspect}, not\n  #{expected[key].inspect}" if key
  end

  def missed_call(expected)
    return if any_frozen? || @log.grep(/cannot watch/).any?

    receivers.slice("A#", "B#", "C#", "A.", "B.", "C.", "M.").to_a.product(NAMES) do |(label, object), name|
      slots = covering("#{label}#{name}", expected[[:due, label, name]])
      @captured.clear
      missed = slots.any? && returns?(object, name) && (slots - @captured).first
      return "watch #{missed} missed #{label}#{name}" if missed
    end
    nil
  end

  def returns?(object, name) = CALLS.any? { |call| attempt { call.call(object, name).then { true } } == true }

  def covering(title, due)
    covers = ->(pattern) { due == :own ? File.fnmatch?(pattern, title) : due && pattern == title }
    @watches.select { |_, (_, patterns)| patterns.any?(covers) }.keys
  end

  def story(index, trouble)
    steps = @program.steps[..index].map { _1.source || "# watch #{_1.watch}: #{_1.patterns || "stop"}" }
    [@program.namespace, *@program.prologue.drop(1), *steps, trouble].join("\n")
  end
end

# frozen_string_literal: true

require_relative "injector/action"
require_relative "injector/condition"
require_relative "injector/path_glob"
require_relative "tracer"

module StackprofRs
  # Rules for tampering with system calls, which hold only inside `run`.
  class Injector
    def initialize
      Extension.ensure_measurable
      Extension.ensure_linux("injecting faults")
      @rules = []
      @syscalls = []
    end

    # Adds a rule, and returns the injector. Takes `path:`, and the condition also as `when:`.
    # The action `when` gives the last rule for those calls its condition.
    def inject(syscall, action, value, condition = nil, **keywords)
      numbers = SyscallNames.numbers(syscall, "syscall")
      return restrict(numbers, value) if action.to_s == "when"

      calls = Condition.parse(given(condition, keywords))
      @rules << rule(numbers, Action.parse(action, value), keywords[:path]).when(*calls)
      @syscalls << numbers
      self
    end

    # Returns the block's value.
    def run(timeout = Tracer::TIMEOUT, threads: :current, &block)
      raise ArgumentError, "run needs a block" unless block

      Tracer.new(timeout, threads).around(rules: @rules, &block).last
    end

    # How many faults each rule has injected, over all runs.
    def hits = @rules.map(&:hits)

    def inspect = "#<#{self.class} hits=#{hits}>"

    private

    def given(condition, keywords)
      unknown = keywords.keys - %i[path when]
      raise ArgumentError, "unknown keyword #{unknown.first.inspect}; inject takes path: and when:" if unknown.any?
      raise ArgumentError, "give the condition once, not also as when:" if condition && keywords[:when]

      condition || keywords[:when]
    end

    def rule(numbers, action, path)
      return Native::Rule.new(numbers, *action, []) if path.nil?
      unless numbers.intersect?(SyscallNames.about_files)
        raise ArgumentError, "path needs a system call that takes a path or a descriptor"
      end

      globs = PathGlob.absolute(path)
      begin
        Native::Rule.new(numbers, *action, globs)
      rescue ArgumentError => e
        raise ArgumentError, "path must be a glob, not #{path.inspect}: #{e.message}"
      end
    end

    def restrict(numbers, condition)
      index = @syscalls.rindex(numbers) or raise ArgumentError, "when needs an earlier rule for that system call"
      @rules[index] = @rules[index].when(*Condition.parse(condition))
      self
    end
  end
end

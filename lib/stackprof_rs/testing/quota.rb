# frozen_string_literal: true

require_relative "../core"

module StackprofRs
  # How much of something a block may use: what the RSpec matchers and the Minitest assertions share.
  class Quota
    # What a block used, and lines that say where.
    Use = Struct.new(:amount, :places, :value)
    COMPARISONS = { exactly: :==, at_least: :>=, at_most: :<= }.freeze
    PLACES_SHOWN = 10

    def initialize
      @limits = {}
    end

    # Takes `exactly:`, `at_least:` and `at_most:`.
    def limit(**limits)
      limits.each do |name, count|
        raise ArgumentError, "unknown limit #{name.inspect}" unless COMPARISONS.key?(name)
        next if count.is_a?(Integer) && !count.negative?

        raise ArgumentError, "#{name} must be an Integer of 0 or more, not #{count.inspect}"
      end
      @limits.merge!(limits)
      self
    end

    def allows?(use) = limits.all? { |name, count| use.amount.send(COMPARISONS.fetch(name), count) }

    def description(negated: false)
      amount = limits.map { |name, count| "#{name.name.tr("_", " ")} #{count}" }.join(" and ")
      "#{verb} #{negated && @limits.empty? ? "any" : amount} #{noun}"
    end

    def complaint(use, negated: false)
      places = use.places.first(PLACES_SHOWN)
      places << "and #{use.places.size - PLACES_SHOWN} more lines" if use.places.size > PLACES_SHOWN
      ["expected the block #{"not " if negated}to #{description(negated:)}, but counted #{use.amount}", *places]
        .join("\n    ")
    end

    private

    def limits = @limits.empty? ? { at_least: 1 } : @limits

    def place(count, text) = "#{count} at #{Text.printable(text)}"

    # The system calls of the calling thread, and of the threads and processes that it starts.
    class Syscalls < Quota
      def initialize(names)
        super()
        @names = names
      end

      def measure(&)
        trace = StackprofRs.tracer(only: @names.empty? ? "all" : @names, &)
        groups = trace.group_by { |call| [call.name, call.line, caller_in_project(call)] }
        places = groups.sort_by { |_, calls| -calls.size }.map do |(_, line, own), calls|
          place(calls.size, "#{line || "no Ruby line"}#{", from #{own}" if own}: #{calls[0].name}(#{calls[0].args})")
        end
        Use.new(trace.size + trace.dropped, places, trace.value)
      end

      private

      def verb = "make"

      def noun
        names = @names.flatten.map { |name| name.is_a?(Regexp) ? name.inspect : name }
        "#{names.empty? ? "system" : names.join(" or ")} calls"
      end

      # The innermost line is often in a library, which does not tell whose mistake it is.
      def caller_in_project(call)
        @libraries ||= ["<internal:", RbConfig::CONFIG["rubylibprefix"], Extension::GEM_FOLDER,
                        *(Gem.path if defined?(Gem))]
        return unless call.line&.start_with?(*@libraries)

        call.backtrace.find { |frame| !frame.start_with?(*@libraries) }&.sub(/:in .*/m, "")
      end
    end

    # The objects of the calling thread, without the VM's own caches or the profiler's objects.
    class Allocations < Quota
      OWN_FILE = %r{\A(?:<internal:)?#{Regexp.escape(Extension::GEM_FOLDER)}/}

      def measure
        Extension.ensure_measurable
        value = nil
        sites = Native.allocations { value = yield }.reject { |file, _| OWN_FILE.match?(file) }
        sites.sort_by! { |file, line, count| [-count, file, line] }
        Use.new(sites.sum(&:last), sites.map { |file, line, count| place(count, "#{file}:#{line}") }, value)
      end

      private

      def verb = "allocate"

      def noun = "objects"
    end

    # Lines that run one statement again and again, in the calling fiber.
    class NPlusOnes < Quota
      def measure(&)
        unless defined?(::ActiveSupport::Notifications)
          raise UnsupportedError,
                "cannot see queries: ActiveSupport is not loaded"
        end

        Extension.ensure_measurable
        value, capture = captured(&)
        raise UnsupportedError, "cannot see queries: the profiler is disabled, or this is another Ractor" unless capture

        findings = capture.findings.select { _1.kind == :n_plus_one }
        Use.new(findings.size, findings.map(&:to_s), value)
      end

      private

      def verb = "make"

      def noun = "N+1 queries"

      def captured(&block)
        watch = capture = nil
        Interrupts.ensuring(-> { watch&.stop }) do
          watch = Watch.new(slower_than: 0, frequency: 99, metadata: { small_database: true }) { capture = _1 }
          [watch.measure("test", &block), capture]
        end
      end
    end

    # A counter cannot tell lines apart, so the place is the block.
    class Instructions < Quota
      def measure(&block)
        counter = StackprofRs.collector(&block)
        count = counter.instruction_count
        raise UnsupportedError, "cannot count instructions: #{counter.unavailable[:instruction_count]}" unless count

        Use.new(count, [*block.source_location&.then { |file, line| place(count, "#{file}:#{line}") }], counter.value)
      end

      private

      def verb = "execute"

      def noun = "instructions"
    end
  end
  private_constant :Quota
end

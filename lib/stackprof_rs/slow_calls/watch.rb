# frozen_string_literal: true

require_relative "../requests/notifications"
require_relative "../requests/spans"
require_relative "watch/pattern"
require_relative "watch/definitions"

module StackprofRs
  # Reports slow calls until it is stopped. From `StackprofRs.watch`.
  class Watch
    SCHEMA = Config::Schema.new(
      slower_than: Config::SECONDS.default(0.1),
      counters: Config::BOOLEAN.default(false),
      **Options::SCHEMA.share(:metadata, *Watcher::OPTIONS, max_memory: 16 << 20)
    )
    # Has the parts of a watch that wrapped methods use.
    Terms = Struct.new(:id, :slower_than_ns, :counts, :patterns, :watch)
    private_constant :SCHEMA, :Terms

    def initialize(*patterns, **options, &callback)
      # The sampler's options are checked further down, so that a disabled watch does not refuse their values.
      options.each_key { |name| SCHEMA.type(name) }
      values = SCHEMA.defaults.merge(options)
      @terms = terms(patterns, values)
      @callback = callback || ->(capture) { $stderr.write("#{capture}\n") }
      @watcher = nil
      return if Watcher.disabled?

      checked = Options.new(values.except(:slower_than, :counters))
      @metadata = checked.metadata
      Interrupts.undoing(-> { stop }) { Interrupts.deferred { start(checked) } }
    end

    # Watches the block as if it were a matching method, and returns its value.
    def measure(name, **labels, &)
      raise ArgumentError, "measure needs a block" unless block_given?

      around(name, labels.empty? ? nil : Labels.merge(nil, labels, {}), &)
    end

    # Puts the methods back as they were. Calls that are still going on are not reported.
    def stop
      Interrupts.deferred do
        watcher = @watcher or next
        @watcher = nil
        Definitions.remove(@terms)
        # YJIT keeps the methods that were replaced, and would keep all that the callback holds through them.
        @terms.watch = nil
        Requests::Notifications.unsubscribe(self)
        watcher.close
      end
      self
    end

    def running? = !@watcher.nil?

    # The patterns that no method has matched so far.
    def unmatched = @terms.patterns.reject(&:matched).map(&:to_s)

    def inspect = "#<#{self.class} #{Text.printable([*@terms.patterns, state].join(" "))}>"

    private

    def state = running? ? "running" : "stopped"

    def terms(patterns, values)
      counters, slower_than = %i[counters slower_than].map { |name| SCHEMA.check(name, values[name]) }
      Terms.new(nil, Duration.ns(slower_than), counters, patterns.flatten.map { |text| Pattern.new(text) }, self)
    end

    def start(options)
      @watcher = Watcher.start(options)
      @terms.id = @watcher.id
      Definitions.add(@terms)
      Requests::Notifications.subscribe_watch(self)
    end

    # The second `ensure` is for an interrupt that lands in the first. `Interrupts.ensuring` would cost more.
    def around(name, labels)
      id = @terms.id
      scope = (id && Native.free_scope(id)) or return yield
      begin
        Native.enter(scope, id, @terms.slower_than_ns)
        collector = Collector.start if @terms.counts
        yield
      ensure
        call = Native.leave(scope, id, @terms.slower_than_ns)
        counters = collector&.stop
        scope = nil
        report(call, name, labels, counters) if call
      end
    ensure
      abandon(scope, collector) if scope
    end

    def abandon(scope, collector)
      Native.leave(scope, @terms.id, Duration::FOR_EVER_NS)
      collector&.stop
    end

    # The callback may itself call a watched method, which is then not reported.
    def report(call, name, labels = nil, counters = nil)
      reporting = Thread.current[:stackprof_rs_reporting] ||= []
      return if reporting.include?(self)

      Interrupts.ensuring(-> { reporting.delete(self) }) do
        reporting << self
        Interrupts.errors_deferred do
          @callback.call(capture(call, name, { **Labels.in_force, **labels.to_h }, counters))
        rescue StandardError, ScriptError, SystemStackError => e
          Log.exception("the callback for a slow #{Text.of(name)} failed", e)
        end
      end
    end

    def capture(call, name, labels, counters)
      events, dropped = call.events
      metadata = { **@metadata, name: Text.of(name), counters: counters&.to_h, **Requests::Spans.losses(*dropped) }
      spans = Requests::Spans.new(events).to_a
      Capture.new(Watcher.profile(call, Watcher.thread_names(Thread.current), labels, spans, metadata), labels:,
                                                                                                        counters:)
    end
  end
end

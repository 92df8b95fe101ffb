# frozen_string_literal: true

require_relative "sites"

module StackprofRs
  class Watch
    # Follows the program's definitions for the running watches, one thread at a time and with interrupts held back.
    module Definitions
      LOCK = Mutex.new

      @sites = Sites.new([])

      class << self
        def add(terms)
          return if terms.patterns.empty?

          exclusively do
            Hooks.install
            report_at_exit
            serve([*running, terms])
          end
          # Its class is here, so such a pattern is more likely wrong than early.
          names = selection.holders.filter_map { selection.name_of(_1) }
          terms.patterns.each { |pattern| pattern.report_if_unmatched if names.any? { pattern.names?(_1) } }
        end

        def remove(terms)
          return if terms.patterns.empty?

          exclusively { serve(running.reject { _1.equal?(terms) }) }
          terms.patterns.each(&:report_if_unmatched)
        end

        # Whether the change that a hook hears of is ours.
        def busy? = Native.home_ractor? && LOCK.owned?

        def appeared(owner)
          return unless listening? && Reflection.kind?(owner, Module)

          exclusively { @sites.introduce(owner) } if selection.new?(owner)
        end

        def named(namespace, constant)
          return unless listening? && running.any?
          return unless selection.owner?("#{selection.name_of(namespace)}::#{constant}".delete_prefix("Object::"))

          appeared(Reflection.loaded_constant(namespace, constant))
        rescue NameError, EncodingError
          nil
        end

        def method_changed(owner, name, hook)
          return if !listening? || Reflection.half_copied?(owner)

          appeared(owner)
          holder = hook.start_with?("singleton") ? Reflection.singleton_of(owner) : owner
          exclusively { @sites.follow_below(holder) } if Hooks::NAMES.include?(name)
          added = hook.end_with?("added")
          exclusively { @sites.changed(holder, name, added:) } if @sites.concerned?(holder, name)
        end

        # An interrupt between the block and the refresh could leave a wrapper in a repeated module.
        def mixing(mixin, target, singleton:)
          return yield unless listening? && running.any?

          Interrupts.deferred do
            result = yield
            appeared(target)
            exclusively { @sites.refresh_mixed(mixin, singleton ? Reflection.singleton_of(target) : target) }
            result
          end
        end

        # Lets the block work on the original methods of the module, or on those of the given names.
        def unwrapped(owner, names = nil)
          return yield unless listening? && (places = wrapped(owner, names)).any?

          Interrupts.deferred do
            exclusively { places.each { @sites.retire(*_1) } }
            yield
          ensure
            exclusively { places.each { @sites.refresh(*_1) } }
          end
        end

        # Nothing could take a wrapper out of a frozen module again.
        def freezing(owner, &block)
          watched = listening? && wrapped(owner, nil).any?
          unwrapped(owner, &block).tap do
            Log.error("cannot watch #{selection.name_of(owner) || "a module"} any more: it is frozen") if watched
          end
        end

        def flagged
          outdated = listening? ? Site.active.select(&:outdated?) : []
          exclusively { outdated.each { @sites.refresh(_1.holder, _1.name) } } if outdated.any?
        end

        private

        def selection = @sites.selection

        def running = selection.terms

        # A wrapper that the program has kept may be put back at any time, also after the last watch.
        def listening? = Native.home_ractor? && (running.any? || Site.any?) && !LOCK.owned?

        def serve(terms) = (@sites = Sites.new(terms)).refresh_everything

        def wrapped(owner, names)
          holders = names ? [owner] : [owner, Reflection.singleton_of(owner)]
          sites = Site.active.select { |site| holders.any? { _1.equal?(site.holder) } }
          sites.map { [_1.holder, _1.name] }.select { |_, name| names.nil? || names.intersect?([name, name.name]) }
        end

        def report_at_exit
          @report_at_exit ||= at_exit { running.flat_map(&:patterns).each(&:report_if_unmatched) }
        end

        # A trap handler may not wait for a Mutex, but may try it. The logger is the program's, and runs outside it.
        def exclusively
          return yield if LOCK.owned?

          troubles = Interrupts.deferred do
            Thread.pass until LOCK.try_lock
            yield
            @sites.take_troubles
          ensure
            LOCK.unlock if LOCK.owned?
          end
          troubles.each { Log.error(_1) }
        end
      end
    end
    private_constant :Definitions
  end
end

# frozen_string_literal: true

require_relative "code"
require_relative "copies"
require_relative "hooks"
require_relative "repeats"
require_relative "selection"

module StackprofRs
  class Watch
    # Brings method tables in line with one set of running watches. Only one thread at a time may use it.
    class Sites
      # What Ruby raises for a method that it will not copy or define.
      REFUSALS = [ArgumentError, EncodingError, FrozenError, NameError, SyntaxError, TypeError].freeze

      attr_reader :selection

      def initialize(terms)
        @selection = Selection.new(terms)
        @repeats = Repeats.new
        @troubles = {}
      end

      # Messages for the log, each given once.
      def take_troubles = @troubles.filter_map { |message, told| message unless told }.each { @troubles[_1] = true }

      def refresh_everything
        modules = selection.terms.empty? ? [] : ObjectSpace.each_object(Module).to_a
        holders = modules.select { selection.new?(_1) }.flat_map { selection.add(_1) }
        Site.active.each { refresh(_1.holder, _1.name) }
        holders.each { refresh_holder(_1) }
      end

      def introduce(owner)
        selection.add(owner, successor: true).each { refresh_holder(_1) } if selection.new?(owner)
      end

      def refresh_holder(holder)
        Hooks.follow(holder)
        selection.places(holder).each { refresh(*_1) }
      end

      def concerned?(holder, name) = selection.concerned?(holder, name) || Copies.possible?(holder, name)

      def changed(holder, name, added:)
        attempt(holder, name) { Copies.settle(holder, name) } if added
        [[holder, name], *selection.places(holder, name)].each { refresh(*_1) } unless Site.hidden?(name)
      end

      # A mixin can repeat a watched module, bring hooks, and change what is inherited.
      def refresh_mixed(mixin, includer)
        repeated = @repeats.mixed(mixin, includer)
        repeated.each { |holder| Reflection.method_names(holder).each { refresh(holder, _1) } }
        follow_below(includer) if Hooks.overridden?(mixin)
        selection.places(includer).each { refresh(*_1) }
      end

      def follow_below(listener)
        [*selection.holders, *Site.active.map(&:holder)].each do |holder|
          Hooks.follow(holder) if Reflection.descends?(Hooks.listener(holder), listener)
        end
      end

      def retire(holder, name) = attempt(holder, name) { site_at(holder, name)&.tap { Hooks.follow(holder) }&.retire }

      def refresh(holder, name)
        attempt(holder, name) do
          clear_up(holder, name)
          original, uses = selection.wanted(holder, name)
          uses = [] if uses.any? && repeated?(holder, original, uses)
          uses.each(&:matched) if serve(holder, name, original, uses)
        end
      end

      private

      def attempt(holder, name)
        yield unless Reflection.ask(holder, :frozen?)
      rescue *REFUSALS => e
        trouble("#{selection.name_of(holder)}##{name}", "#{e.class}: #{e.message}")
      end

      def site_at(holder, name) = Site.behind(Reflection.own_method(holder, name))&.then { _1 if _1.at?(holder, name) }

      def clear_up(holder, name)
        Copies.replace(holder, Copies.find(holder, name))
        Site.forget(holder, name) { Hooks.follow(holder) } unless site_at(holder, name)
      end

      def serve(holder, name, original, uses)
        site = site_at(holder, name)
        return true if site&.serves?(uses)

        retire(holder, name) if site
        uses.any? && install(holder, name, original, uses)
      end

      def install(holder, name, original, uses)
        Hooks.follow(holder)
        stand_in = Reflection.own_method(holder, name).nil?
        installed = Site.new(holder, name, original, uses, stand_in:).install
        refuse(uses, "it is an alias that calls super, behind a prepended method") unless installed
        installed
      end

      def repeated?(holder, original, uses)
        return false if Reflection.kind?(holder, Class) || !Code.calls_super?(original)

        @repeats.include?(holder) && refuse(uses, "it calls super, and a class has its module twice")
      end

      def refuse(uses, reason) = trouble(uses.each(&:explained)[0].title, reason)

      def trouble(title, reason) = "cannot watch #{title}: #{reason}".tap { @troubles[_1] ||= false }
    end
    private_constant :Sites
  end
end

# frozen_string_literal: true

require_relative "code"
require_relative "site"
require_relative "use"

module StackprofRs
  class Watch
    # Knows which methods the running watches want, and in whose table each belongs.
    #
    # An inherited method is wrapped where it is defined, so that its heir keeps following the parent. One in C gets a
    # stand-in in the heir instead, since the whole process may rely on it.
    class Selection
      attr_reader :terms

      def initialize(terms)
        @terms = terms.freeze
        @patterns = terms.flat_map(&:patterns)
        # Each matching module and singleton class has a prefix, `Name#` or `Name.`, which @texts keeps alive.
        @prefixes = ObjectSpace::WeakMap.new
        @texts = {}
        # By prefix, those whose inherited methods may match.
        @heirs = {}
      end

      def concerned?(holder, name)
        return name?(name) if @prefixes.key?(holder)

        @patterns.any? { _1.inheriting? && _1.name?(name) } && subjects(holder).any?
      end

      def owner?(name) = @patterns.any? { _1.owner?(name) }

      # Whether the module matches and is not known yet.
      def new?(owner) = !@patterns.empty? && !@prefixes.key?(owner) && name_of(owner)&.then { owner?(_1) }

      # Gives the module and its singleton class. Reloading must not make every later definition slower, so a
      # `successor` takes over from the heirs of its name.
      def add(owner, successor: false)
        name = name_of(owner)
        { "#{name}#" => owner, "#{name}." => Reflection.ask(owner, :singleton_class) }.map do |prefix, holder|
          @prefixes[holder] = @texts[prefix] ||= prefix
          @heirs.delete(prefix) if successor
          (@heirs[prefix] ||= ObjectSpace::WeakMap.new)[holder] = true if inheriting?(prefix)
          holder
        end
      end

      def holders = @prefixes.keys

      def name_of(owner)
        name = Reflection.ask(owner, :name)
        name unless name.nil? || name.start_with?("StackprofRs::", "#") || name == "StackprofRs"
      end

      # Each holder and name whose uses may depend on the holder's method of that name, or on any of its methods.
      def places(holder, only_name = nil)
        subjects(holder).flat_map do |subject|
          heir = inheriting?(@prefixes[subject])
          names = only_name ? [only_name] : Reflection.method_names(subject, inherited: heir)
          patterns = @patterns.select { _1.prefix?(@prefixes[subject]) }
          names.select { |name| patterns.any? { _1.name?(name) } }.flat_map { places_of(subject, _1, heir) }
        end
      end

      # The method to wrap in the holder's table, and its uses.
      def wanted(holder, name)
        return [nil, []] unless name?(name)

        found = subjects(holder).filter_map do |subject|
          definer, method = definition(subject, name)
          next unless method && holder.equal?(Code.core?(method) ? subject : definer)

          [method, uses(subject, name, method, holder, inherited: !subject.equal?(definer))]
        end
        [found.dig(0, 0), found.flat_map(&:last)]
      end

      private

      def name?(name) = @patterns.any? { _1.name?(name) } && Wrapper::NAME.match?(name.inspect)

      def inheriting?(prefix) = @patterns.any? { _1.inheriting? && _1.prefix?(prefix) }

      def places_of(subject, name, heir)
        definers = heir ? Reflection.lineage(subject).drop(1).select { Reflection.defines?(_1, name) } : []
        [subject, *definers].map { [_1, name] }
      end

      # Subclasses come first, so that a capture gets the closest name.
      def subjects(holder)
        heirs = @heirs.values.flat_map(&:keys).select { !_1.equal?(holder) && Reflection.descends?(_1, holder) }
        heirs.sort_by! { [-Reflection.ask(_1, :ancestors).size, _1.__id__] }
        @prefixes.key?(holder) ? heirs << holder : heirs
      end

      # The first module in the subject's lineage to define the method, and the method as it is without any watch.
      def definition(subject, name)
        Reflection.lineage(subject).each do |holder|
          method = Reflection.own_method(holder, name) or next
          site = Site.behind(method)
          return [holder, method] unless site&.at?(holder, name)
          return [holder, site.original] unless site.stand_in?
        end
        nil
      end

      def uses(subject, name, method, holder, inherited:)
        return [] unless Reflection.defines?(subject, name, inherited:)

        prefix = @prefixes[subject]
        terms.filter_map do |running|
          patterns = running.patterns.select { _1.prefix?(prefix) && _1.method?(name, method, inherited:) }
          Use.new(running, patterns, "#{prefix}#{name}", (subject unless subject.equal?(holder))) if patterns.any?
        end
      end
    end
    private_constant :Selection
  end
end

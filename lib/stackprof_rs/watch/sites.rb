# frozen_string_literal: true

require_relative "site"

module StackprofRs
  class Watch
    # The watched methods of one module, or of one singleton class.
    class Sites
      # What `def` can name, and is not a name of ours.
      WRAPPABLE_NAME = /\A:(?!["@$]|__stackprof_rs_)/

      # Only a holder's wrappers keep its entry alive, so a class that is reloaded can be collected.
      @by_holder = ObjectSpace::WeakMap.new

      # `prefix` is `Name#` or `Name.`.
      def self.of(holder, prefix) = @by_holder[holder] ||= new(holder, prefix)

      attr_reader :holder, :prefix

      def initialize(holder, prefix)
        @holder = holder
        @prefix = prefix
        @sites = {}
      end

      # Brings one method, or all, in line with the running watches. Yields before it wraps any.
      def refresh(all_terms, only_name)
        patterns = all_terms.flat_map(&:patterns).select { |pattern| pattern.prefix?(prefix) }
        names(patterns, only_name).each do |name|
          site = current_site(name) or next
          matching = patterns.select { |pattern| pattern.site?(site) }
          next retire(name) if matching.empty?

          yield
          serve(site, all_terms, matching)
        end
      end

      private

      def names(patterns, only_name)
        return @sites.keys if patterns.empty?

        candidates = only_name ? [only_name] : @sites.keys | Reflection.method_names(holder)
        candidates.select { |name| @sites.key?(name) || wanted?(name, patterns) }
      end

      def wanted?(name, patterns) = patterns.any? { _1.name?(name) } && WRAPPABLE_NAME.match?(name.inspect)

      def current_site(name)
        retire(name) unless @sites[name]&.in_place?
        @sites[name] || Site.find(self, name)
      end

      def serve(site, all_terms, matching)
        (@sites[site.name] = site).serve(all_terms.select { |terms| terms.patterns.intersect?(matching) })
        matching.each { |pattern| pattern.matched = true }
      end

      def retire(name) = @sites.delete(name)&.retire
    end
    private_constant :Sites
  end
end

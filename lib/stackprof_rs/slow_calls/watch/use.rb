# frozen_string_literal: true

require_relative "reflection"

module StackprofRs
  class Watch
    # One watch's interest in one method, under the name that its captures get.
    class Use
      attr_reader :terms, :title, :key

      # With an `heir`, which inherits the method, only calls on its instances count.
      def initialize(terms, patterns, title, heir)
        @terms = terms
        @patterns = patterns
        @title = title
        @key = [terms.id, title, heir.__id__]
        # Weak, or a parent's wrapper would keep a class that has been reloaded.
        @heir = heir && ObjectSpace::WeakMap.new.tap { _1[heir] = true }
      end

      def matched = @patterns.each { _1.matched = true }

      def explained = @patterns.each(&:explained)

      def inherited? = !@heir.nil?

      def for?(receiver) = @heir.nil? || ((heir = @heir.keys[0]) && Reflection.instance?(receiver, heir))

      def report(call) = terms.watch&.send(:report, call, title)
    end
    private_constant :Use
  end
end

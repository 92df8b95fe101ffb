# frozen_string_literal: true

require_relative "reflection"

module StackprofRs
  class Watch
    # Finds modules that are twice among a class's ancestors, as when a class and then its parent include one.
    #
    # A wrapper there cannot tell which of the two it is, so the original's `super` would come back to it for ever.
    class Repeats
      def initialize
        # Walking the heap is slow, so it is done once for a module, and its later users are added as they come.
        @checked = ObjectSpace::WeakMap.new
        @repeated = ObjectSpace::WeakMap.new
        @users = ObjectSpace::WeakMap.new
      end

      def include?(mixin)
        unless @checked.key?(mixin)
          @checked[mixin] = true
          ObjectSpace.each_object(Module).select { Reflection.descends?(_1, mixin) }.each { check(_1) }
        end
        @repeated.key?(mixin)
      end

      # Gives the modules that `include?` may now answer differently for.
      def mixed(mixin, includer)
        mixins = Reflection.ask(mixin, :ancestors).select { @checked.key?(_1) }
        return mixins if mixins.empty?

        below = Reflection.of_one_object?(includer) ? [] : @users.keys.select { Reflection.descends?(_1, includer) }
        [includer, *below].each { check(_1) }
        mixins.select { @repeated.key?(_1) }
      end

      private

      def check(user)
        @users[user] = true unless @users.key?(user)
        seen = {}.compare_by_identity
        Reflection.ask(user, :ancestors).each do |ancestor|
          @repeated[ancestor] = true if seen[ancestor] && !@repeated.key?(ancestor)
          seen[ancestor] = true
        end
      end
    end
    private_constant :Repeats
  end
end

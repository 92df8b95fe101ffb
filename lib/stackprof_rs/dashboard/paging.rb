# frozen_string_literal: true

module StackprofRs
  module Dashboard
    # The page of a list that `page=` asks for. A number past either end gives the nearest page.
    class Paging
      SIZE = 50

      attr_reader :number, :total, :rows

      def initialize(all, asked)
        @total = all.size
        @number = asked.to_s.b.to_i.clamp(1, last)
        @rows = all[skipped, SIZE]
      end

      def last = [total.fdiv(SIZE).ceil, 1].max

      def skipped = (number - 1) * SIZE

      def facts = { page: number, pages: last, total: }
    end
  end
end

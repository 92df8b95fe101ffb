# frozen_string_literal: true

class Order < ActiveRecord::Base
  belongs_to :customer

  # No index can help, so the database compares every pair.
  def self.pairs_with_close_totals
    where(id: ..60).joins("JOIN orders others ON ABS(others.total - orders.total) < 3").count
  end
end

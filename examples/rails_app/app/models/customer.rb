# frozen_string_literal: true

class Customer < ActiveRecord::Base
  has_many :orders
end

# frozen_string_literal: true

module Rates
  LOCK = Mutex.new

  def self.fetch = Net::HTTP.get(URI("http://127.0.0.1:#{ENV.fetch("PORT", 3000)}/rivals/upstream"))

  def self.read = LOCK.synchronize { @rates }

  def self.refresh = LOCK.synchronize { @rates = sleep(1) }
end

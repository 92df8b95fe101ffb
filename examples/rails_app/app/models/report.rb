# frozen_string_literal: true

# Reads the orders through a pool of its own, which is too small.
class Report < ActiveRecord::Base
  self.table_name = "orders"
  establish_connection(**ActiveRecord::Base.connection_db_config.configuration_hash, pool: 2)

  def self.export = connection_pool.with_connection { sleep 1 }
end

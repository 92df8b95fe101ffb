# frozen_string_literal: true

ActiveRecord::Migration.verbose = false
ActiveRecord::Schema.define do
  create_table(:posts, force: true) do |table|
    table.string :title
    table.text :body
  end
  create_table(:comments, force: true) do |table|
    table.references :post
    table.text :body
  end
  create_table(:customers, force: true) { |table| table.string :name }
  create_table(:orders, force: true) do |table|
    table.references :customer
    table.integer :total
  end
end

random = Random.new(1)
words = %w[stack frame sample thread clock signal timer heap query render cache socket]
text = ->(length) { Array.new(length) { words.sample(random:) }.join(" ") }
Post.insert_all(Array.new(20) { { title: text.call(3), body: text.call(2000) } })
Comment.insert_all(Array.new(100) { |index| { post_id: (index % 20) + 1, body: text.call(12) } })
numbers = ->(count) { "WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < #{count})" }
["INSERT INTO customers (name) #{numbers.call(4000)} SELECT 'Customer ' || n FROM numbers",
 "INSERT INTO orders (customer_id, total) #{numbers.call(500_000)} SELECT n / 126 + 1, n * 719 % 10007 FROM numbers",
 "ANALYZE"].each { |sql| ActiveRecord::Base.connection.execute(sql) }
ActiveRecord::Base.connection_pool.disconnect!

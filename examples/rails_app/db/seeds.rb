# frozen_string_literal: true

ActiveRecord::Migration.verbose = false
ActiveRecord::Schema.define do
  create_table(:posts) do |table|
    table.string :title
    table.text :body
  end
  create_table(:comments) do |table|
    table.references :post
    table.text :body
  end
end

random = Random.new(1)
words = %w[stack frame sample thread clock signal timer heap query render cache socket]
text = ->(length) { Array.new(length) { words.sample(random:) }.join(" ") }
Post.insert_all(Array.new(20) { { title: text.call(3), body: text.call(2000) } })
Comment.insert_all(Array.new(100) { |index| { post_id: (index % 20) + 1, body: text.call(12) } })
ActiveRecord::Base.connection_pool.disconnect!

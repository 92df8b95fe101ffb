# frozen_string_literal: true

# A cache that expires on every 50th search, and whose refresh waits on a slow service.
module SearchIndex
  SEARCHES = Concurrent::AtomicFixnum.new

  def self.titles_with(word)
    refresh if (SEARCHES.increment % 50).zero?
    Post.pluck(:title).select { |title| title.include?(word) }
  end

  def self.refresh = sleep(0.6)
end

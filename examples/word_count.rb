# frozen_string_literal: true

# A job that counts words, compresses an archive in a second thread, and waits on a slow service.
require "zlib"

def make_text(random) = Array.new(150_000) { random.rand(36**3).to_s(36) }.join(" ")

def count_words(text) = text.scan(/\w+/).tally

def most_common(counts) = counts.sort_by { |word, count| [-count, word] }.first(3)

def archive(text) = Zlib::Deflate.deflate(text * 8, Zlib::BEST_COMPRESSION)

def notify_service = sleep(0.1)

random = Random.new(1)
3.times do
  text = make_text(random)
  archiver = Thread.new { archive(text) }
  archiver.name = "archiver"
  most_common(count_words(text))
  archiver.join
  notify_service
end

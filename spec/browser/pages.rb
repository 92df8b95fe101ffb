# frozen_string_literal: true

# Writes the pages and files that the browser tests open into the working folder, and prints what they should show.

require "fileutils"
require "json"
require "stringio"

def folded(text) = Profiler::Profile.read(StringIO.new(text))

FileUtils.mkdir_p(%w[app gems/ledger-1.0.0])
File.write("gems/ledger-1.0.0/ledger.rb", <<~RUBY)
  module Ledger
    def self.book(seconds) = prepare(seconds)
    def self.prepare(seconds) = add_up(seconds)

    def self.add_up(seconds)
      finish = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) + seconds
      while Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) < finish
        count = 0
        count += 1 while count < 5000
      end
    end
  end
RUBY
File.write("app/shop.rb", <<~RUBY)
  class Shop
    def checkout
      Ledger.book(0.05) # tax
      Ledger.book(0.2) # items
    end

    def fetch_rates = Profiler.span("sql", name: "Rate Load", sql: "SELECT 1") { sleep 0.3 }

    def refund = Ledger.book(0.08)
  end
RUBY
%w[./gems/ledger-1.0.0/ledger ./app/shop].each { |path| require path }

idlers = Array.new(8) { Thread.new { Queue.new.pop } }
Thread.pass until idlers.all?(&:stop?)
shop = Profiler.profile(metadata: { status: 200, counters: { gc_time_ns: 1_500_000 } }) do
  Profiler.with_labels(tenant: "acme") { Shop.new.checkout }
  Profiler.with_labels(tenant: "globex") do
    Shop.new.fetch_rates
    Thread.new { Profiler.with_labels(tenant: "globex") { Shop.new.refund } }.tap { _1.name = "refunds" }.join
  end
end
%w[shop.html shop.pb.gz shop.folded shop.json shop.firefox.json.gz].each { |name| shop.write(name) }

hostile = "</script><img src=x onerror=alert(1)><!--@@data@@"
named = Object.new.tap { _1.instance_eval("define_singleton_method(:work) { sleep 0.05 }", hostile, 1) } # rubocop:disable Style/EvalWithLocation
Profiler.profile(threads: :current, metadata: { hostile => hostile }) do
  Thread.current.name = hostile
  Profiler.with_labels(hostile => hostile) { Profiler.span(hostile, name: hostile) { named.work } }
end.write("labels.html", title: "</title>#{hostile}", metric: :wall)
folded("main;#{hostile} 3\nmain;__proto__;constructor 1\n").write("names.html")

folded("main;parse 90\nmain;render 20\n").diff(folded("main;parse 60\nmain;render 40\n")).write("change.html")
folded("#{Array.new(5000) { "call#{_1}" }.join(";")} 1\n").write("deep.html")
shop.filter(thread: "none").write("empty.html")
require_relative "journey_pages"
lossy = Profiler.profile(max_memory: 1, threads: :current) { Shop.new.refund }.write("lossy.html")

puts JSON.generate(
  cpu: shop.top(limit: nil).group_by(&:name).transform_values { |rows| rows.sum(&:total_value) },
  globex: shop.filter(labels: { tenant: "globex" }).total(:cpu), mainWall: shop.filter(thread: "main").total(:wall),
  spanSeconds: shop.spans.find { _1.kind == "sql" }.then { [_1.started_at - shop.started_at, _1.duration] },
  hasAllocations: Profiler.capabilities[:allocations], duration: shop.duration, lost: lossy.stats[:lost].values.sum
)

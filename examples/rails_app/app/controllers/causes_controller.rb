# frozen_string_literal: true

require "net/http"
require "tempfile"

# Each action is slow in one classic way. Some are slow only while RivalsController is at work.
class CausesController < ActionController::Base
  def index
    @causes = Cause::ALL
  end

  def n_plus_one
    @customers = Customer.all
  end

  def slow_query = render(plain: Order.pairs_with_close_totals)

  def many_records = render(plain: Order.all.to_a.size)

  def partials
    @totals = Order.limit(6000).pluck(:total)
  end

  def http = render(plain: Rates.fetch)

  def redis
    require "redis"
    client = Redis.new(url: ENV.fetch("EXAMPLE_REDIS_URL"))
    render plain: client.blpop("example:nothing", timeout: 1).inspect
  ensure
    client&.close
  end

  # A named pipe stands in for a slow disk.
  def file
    Dir.mktmpdir do |folder|
      File.mkfifo(pipe = File.join(folder, "pipe"))
      Process.detach(spawn("sh", "-c", 'sleep 0.7; echo done > "$0"', pipe))
      render plain: File.read(pipe)
    end
  end

  def subprocess = render(plain: system("sleep", "0.7"))

  def sleeping = render(plain: sleep(0.7))

  def pool = render(plain: Report.count)

  def lock = render(plain: Rates.read)

  # Each short wait gives up the GVL, and a rival then keeps it for 100 ms.
  def gvl = render(plain: 8.times { sleep 0.001 })

  def gc = render(plain: Work.rows)

  def starved = render(plain: BusyNeighbours.sharing_a_cpu { Work.compress })

  def queued = render(plain: "quick, once it had a thread")

  # New code each time, as after a reload.
  def code_loading
    Tempfile.create(["generated", ".rb"]) do |source|
      File.write(source, "Module.new do\n#{"def total(a, b) = [a, b].map { _1 * 2 }.sum\n" * 60_000}end\n")
      render plain: require(source.path)
    end
  end

  def hot_code = render(plain: Work.check_names)
end

# frozen_string_literal: true

require "securerandom"
require_relative "servers"

# Sets off the example app's causes under threaded Puma, beside other traffic, and says what should be found.
module PlantedCauses
  include Servers

  APP = File.expand_path("../../examples/rails_app/app", __dir__)
  # The line is the one in that file which holds that text. A culprit is an action of RivalsController, and its line.
  Truth = Struct.new(:kind, :line, :summary, :rivals, :culprit_line)
  CONTROLLER = "controllers/causes_controller.rb"
  TRUTHS = {
    "n_plus_one" => [:n_plus_one, %w[views/causes/n_plus_one.html.erb customer.orders],
                     /4,000 repeats of SELECT … FROM orders/],
    "slow_query" => [:slow_query, %w[models/order.rb JOIN], /in one query, SELECT COUNT/],
    "many_records" => [:many_records, [CONTROLLER, "Order.all"], /500,000 Order records/],
    "partials" => [:partials, %w[views/causes/partials.html.erb render], %r{causes/_row.html.erb 6,000 times}],
    "http" => [:http, %w[models/rates.rb Net::HTTP], /HTTP call/],
    "redis" => [:io_wait, [CONTROLLER, "blpop"], /Redis/],
    "file" => [:io_wait, [CONTROLLER, "File.read"], /waiting for a file/],
    "subprocess" => [:io_wait, [CONTROLLER, "system("], /subprocess/],
    "sleeping" => [:sleep, [CONTROLLER, "def sleeping"], /in sleep/],
    "pool" => [:pool_wait, [CONTROLLER, "Report.count"], /both of the pool's 2/, %w[export export],
               %w[models/report.rb sleep]],
    "lock" => [:lock_wait, %w[models/rates.rb self.read], /Mutex.*probably/, %w[refresh],
               %w[models/rates.rb self.refresh]],
    "gvl" => [:gvl_wait, %w[models/work.rb self.crunch], /held the GVL/, %w[build], %w[models/work.rb self.crunch]],
    "gc" => [:gc, %w[models/work.rb self.rows], /garbage collections/],
    "starved" => [:cpu_starved, nil, /without a CPU: the machine/],
    "queued" => [:queued, nil, /in the queue/, %w[linger] * 5],
    "code_loading" => [:code_loading, [CONTROLLER, "require(source"], /loading code/],
    "hot_code" => [:hot_code, %w[models/work.rb match?], /in String#match\?/]
  }.transform_values { Truth.new(*_1) }.freeze
  OF_SQL = %w[n_plus_one slow_query many_records pool].freeze
  HEAD_START = 0.15

  # Yields while three clients keep asking for other pages. The profiler has its defaults.
  def serve_causes(env = {})
    env = { "STACKPROF_RS_ENABLED" => "1", "STACKPROF_RS_PATH" => File.expand_path("profiles"), **env }
    serve_example(*gem_command("puma"), env:) do
      fetch("/posts").value
      serving = true
      clients = %w[/posts /posts /export].map { |path| Thread.new { fetch(path).value || sleep(0.05) while serving } }
      yield
    ensure
      serving = false
      clients&.each(&:join)
    end
  end

  # Nil if it was not slow enough to be captured.
  def capture_of(action)
    rivals = TRUTHS.fetch(action).rivals.to_a.map { |rival| Thread.new { fetch("/rivals/#{rival}").value } }
    sleep HEAD_START if rivals.any?
    id = SecureRandom.hex
    fetch("/causes/#{action}", "X-Request-Id" => id, "X-Request-Start" => "t=#{Time.now.to_f}").value
    rivals.each(&:join)
    stored_capture(id)
  end

  # What is wrong with a first finding, or nil.
  def fault_in(finding, action)
    truth = TRUTHS.fetch(action)
    return "there is no finding" unless finding

    expected = expected_of(truth)
    found = [finding.kind, finding.file && [finding.file, finding.line], finding.culprit&.to_a&.first(3)]
    return if found == expected && truth.summary.match?(finding.summary)

    "expected #{expected} and #{truth.summary.inspect}"
  end

  private

  def expected_of(truth)
    culprit = truth.culprit_line && ["RivalsController##{truth.rivals[0]}", *place(*truth.culprit_line)]
    [truth.kind, truth.line && place(*truth.line), culprit]
  end

  def place(file, text)
    path = File.join(APP, file)
    [path, File.readlines(path).index { _1.include?(text) } + 1]
  end

  # The dashboard waits for captures to be written, but a request ends only after its answer has been sent.
  def stored_capture(id)
    3.times do
      link = fetch("/profiler").body.split("<tr>").find { _1.include?(id) }&.[](/[\hT-]+\.pb\.gz/)
      return Profiler::Capture.new(Profiler::Profile.read("profiles/#{link}")) if link

      sleep 0.1
    end
    nil
  end
end

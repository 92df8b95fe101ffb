# frozen_string_literal: true

require "socket"
require "uri"

# Pyroscope's /ingest on loopback, with the default limits and replies of its source. It decodes pprof by itself.
class IngestServer
  Upload = Struct.new(:path, :query, :headers, :body, :status) do
    def profile = Profiler::Profile.read(StringIO.new(body))

    def series = query["name"][/\{(.*)\}\z/, 1].split(",").to_h { |pair| pair.split("=", 2) }
  end
  NAME = %r{\A[\w./-]+\{([\w.]+=[^,\}]*,?)*\}\z}
  BURST_BYTES = 2 << 20
  REFUSALS = { outage: "unavailable: no segment writer is available", invalid: "invalid_argument: a limit" }.freeze

  # What to do to the next requests in place of judging them: a status, :outage, :invalid, :hang or :reset.
  attr_reader :script, :uploads

  def initialize(tls: nil, port: 0)
    @listener = TCPServer.new("127.0.0.1", port)
    @url = "#{tls ? "https" : "http"}://127.0.0.1:#{@listener.addr[1]}"
    @script = []
    @uploads = []
    @hung = []
    # A thread each, because an exporter that was stopped in mid-request leaves its connection open and silent.
    @connections = []
    @thread = Thread.new { loop { @connections << Thread.new(@listener.accept) { serve(_1, tls) } } }
  end

  def url(credentials = nil) = credentials ? @url.sub("//", "//#{credentials}@") : @url

  # Of the uploads with one name, metric and millisecond, only the first is kept.
  def accepted(metric)
    kept = uploads.select { _1.status == 200 }.map { [_1.query["name"], _1.profile] }
    kept.uniq { |name, profile| [name, profile.metrics, profile.started_at.floor(3)] }
        .map(&:last).select { _1.metrics.include?(metric) }
  end

  def period_type(upload)
    profile = fields(Zlib.gunzip(upload.body).b)
    fields(profile[11].first).values_at(1, 2).map { |(index)| profile[6][index] }
  end

  def close
    @thread.kill.join
    @connections.each { _1.kill.join }
    [@listener, *@hung].each(&:close)
  end

  private

  def serve(socket, tls)
    stream = tls ? OpenSSL::SSL::SSLSocket.new(socket, tls).accept : socket
    upload = receive(stream)
    action = script.shift || judge(upload)
    uploads << upload.tap { upload.status = action }
    return @hung << socket.dup if action == :hang
    return socket.setsockopt(Socket::Option.linger(true, 0)) if action == :reset

    stream.write(response(action, upload))
  rescue StandardError => e
    @error = e
  ensure
    socket.close
  end

  def judge(upload)
    return 429 if Zlib.gunzip(upload.body).bytesize > BURST_BYTES

    valid?(upload) ? 200 : :invalid
  end

  def response(action, upload)
    # As a careless proxy might.
    reply = "you sent #{upload.headers.values_at("authorization", "x-token").join(" ")}"
    reply = %({"code":"unknown","message":"pushing IngestInput-pprof failed #{REFUSALS[action]}"}) if REFUSALS[action]
    "HTTP/1.1 #{REFUSALS[action] ? 422 : action} X\r\nretry-after: 0\r\ncontent-length: #{reply.size}\r\n\r\n#{reply}"
  end

  def receive(stream)
    request, *lines = stream.gets("\r\n\r\n").split("\r\n")
    headers = lines.to_h { |line| line.split(": ", 2) }.transform_keys(&:downcase)
    path, query = request.split[1].split("?")
    Upload.new(path, URI.decode_www_form(query).to_h, headers, stream.read(headers["content-length"].to_i))
  end

  def valid?(upload)
    bytes = Zlib.gunzip(upload.body).b
    upload.query["format"] == "pprof" && NAME.match?(upload.query["name"]) &&
      upload.query["until"].to_i > Time.now.to_i - 3600 && valid_profile?(fields(bytes), upload.series.keys)
  end

  def valid_profile?(profile, series)
    strings = profile[6].map { |text| text.force_encoding("UTF-8") }
    strings.all?(&:valid_encoding?) && profile[2].size <= 16_000 && ids?(profile[4] + profile[5]) &&
      label_sets(profile[2]).all? { |labels| valid_labels?(labels, strings, series) }
  end

  def ids?(entries) = entries.all? { |entry| fields(entry)[1].any?(&:positive?) }

  def label_sets(samples) = samples.map { |sample| fields(sample)[3] }.uniq

  def valid_labels?(labels, strings, series)
    pairs = labels.map { |label| fields(label).values_at(1, 2).map { |(index)| strings[index.to_i] } }
    names = pairs.map(&:first) + series + %w[__name__ __delta__ service_name pyroscope_spy]
    names == names.uniq.first(30) && names.all?(/\A[a-z_]\w*\z/i) &&
      pairs.all? { |_, value| value.bytesize <= 2048 }
  end

  # A protobuf message's values, by field number.
  def fields(bytes)
    io = StringIO.new(bytes)
    found = Hash.new { |all, number| all[number] = [] }
    until io.eof?
      number, kind = varint(io).divmod(8)
      value = kind == 1 ? io.read(8) : varint(io)
      found[number] << (kind == 2 ? io.read(value) : value)
    end
    found
  end

  def varint(io)
    byte = io.readbyte
    byte < 128 ? byte : (byte - 128) | (varint(io) << 7)
  end
end

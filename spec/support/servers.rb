# frozen_string_literal: true

require "net/http"
require "socket"

# Real servers on loopback, for as long as a block runs.
module Servers
  def skip_without(*features)
    script = "ARGV.each { |feature| answer(feature); require feature }"
    trial = Servers.trials[features] ||=
      run_command(RbConfig.ruby, "-rlogger", "-r#{__dir__}/prelude", "-e", script, *features)
    skip "this Ruby cannot load #{trial.value}" unless trial.status.success?
  end

  def self.trials = @trials ||= {}

  def port = @port ||= TCPServer.open("127.0.0.1", 0) { |server| server.addr[1] }

  # Debian keeps some gems' commands on the PATH alone.
  def gem_command(name)
    script = "path = Gem.bin_path('#{name}', '#{name}'); load File.exist?(path) ? path : '/usr/bin/#{name}'"
    [RbConfig.ruby, "-rlogger", "-e", script, "--"]
  end

  # Yields the process id once the example app answers, and then ends the server.
  def serve_example(*command, env: {})
    run_command(*command, env: { "PORT" => port.to_s, **env }, chdir: "#{ROOT}/examples/rails_app") do |pid|
      eventually { up? }
      yield pid
      Process.kill("TERM", pid)
    end
  end

  def fetch(path, headers = {}) = Net::HTTP.start("127.0.0.1", port, nil) { |http| http.get(path, headers) }

  private

  def up?
    TCPSocket.open("127.0.0.1", port).close.nil?
  rescue Errno::ECONNREFUSED
    false
  end
end

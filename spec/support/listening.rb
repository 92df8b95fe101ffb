# frozen_string_literal: true

require "json"
require "socket"

# A program of the spec's own that listens, and the commands that look into it.
module Listening
  # Yields its pid once it has called `ready`, and then ends it. The script is app.rb, in the working folder.
  def while_running(script, listen: 'require "stackprof_rs/listen"', command: [], **options)
    File.write("app.rb", "#{listen}; def ready = File.write('ready', Process.pid.to_s)\n#{script}")
    ruby = [RbConfig.ruby, "-I#{ROOT}/lib", "-rstackprof_rs", "-r#{Subprocess.probe}", "-r#{__dir__}/prelude"]
    run_command(*command, *ruby, "app.rb", **options) do |pid|
      eventually { File.size?("ready") }
      yield pid
      kill_group(pid)
    end
  ensure
    FileUtils.rm_f("ready")
  end

  def kill_group(pid)
    Process.kill("KILL", -pid)
  rescue Errno::ESRCH
    nil
  end

  def printed(*arguments) = stackprof_rs(*arguments.map(&:to_s)).tap { raise _1.err unless _1.status.success? }.out

  def processes_in(*arguments) = JSON.parse(printed(*arguments, "--json"), symbolize_names: true)[:processes]

  def threads_of(pid) = processes_in("dump", pid).first[:threads].to_h { [_1[:name], _1] }

  def sockets_of(pid, base = Dir.tmpdir) = Dir["#{base}/stackprof_rs-sockets-#{Process.euid}/#{pid}-*.sock"]

  def ask(pid, text) = UNIXSocket.open(sockets_of(pid).first) { _1.write(text) && _1.read }

  def children_of(pid) = Dir["/proc/#{pid}/task/*/children"].flat_map { File.read(_1).split.map(&:to_i) }
end

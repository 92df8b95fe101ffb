# frozen_string_literal: true

require "fcntl"
require "io/wait"
require "socket"

# Work whose system calls are the same in every run, for strace and the tracer to watch in turn.
module SyscallProgram
  # Not resolved, because Ruby 3.3 does that in a thread, which ends when it will.
  LOOPBACK = Addrinfo.new([Socket::AF_INET, 0, 127, 0, 0, 1].pack("SnC4x8"), :INET, :STREAM)

  module_function

  def files
    File.binwrite("a\n\xff.txt".b, "tab\t\"quoted\" \\ \x001\x00x\xff#{"long" * 20}".b)
    File.rename("a\n\xff.txt".b, "a.txt")
    File.open("a.txt", "r+") { |file| use_descriptor(file) }
    File.chmod(0o4755, "a.txt")
    File.utime(1, 2, "a.txt")
    File.truncate("a.txt", 3)
    ["a.txt", "/dev/null", "no/" * 200].each { |name| File.exist?(name) && File.readable?(name) }
    File.umask
    File.unlink("a.txt")
  end

  def use_descriptor(file)
    file.sysread(32)
    file.pread(33, 1)
    file.pwrite("x" * 32, 2)
    file.sysseek(-1, :END)
    file.flock(File::LOCK_EX | File::LOCK_NB)
    file.fsync
    file.advise(:sequential)
    file.dup.close
  end

  def folders
    Dir.mkdir("folder")
    File.symlink("folder", "link")
    File.readlink("link")
    File.lstat("link")
    Dir.chdir("link") { Dir.children(Dir.pwd) }
    Dir.rmdir("folder")
    File.unlink("link")
  end

  def pipes
    reader, writer = IO.pipe
    writer.write("one", "two")
    reader.readpartial(100)
    reader.wait_readable(0)
    IO.select([reader], [writer], nil, 0)
    writer.fcntl(Fcntl::F_SETFL, Fcntl::O_APPEND)
    [reader, writer].each(&:close)
  end

  def sockets
    server = LOOPBACK.listen
    client = Socket.new(:INET, :STREAM)
    client.connect_nonblock(server.local_address, exception: false)
    peer, = server.accept
    client.setsockopt(:TCP, :NODELAY, true)
    client.getsockopt(:SOCKET, :ERROR)
    client.send("ping", 0)
    peer.recv(9)
    client.shutdown(:WR)
    [server, client, peer].each(&:close)
  end

  def local_sockets
    left, right = UNIXSocket.pair(:DGRAM)
    left.sendmsg("hello")
    right.recv(9, Socket::MSG_PEEK)
    [left, right, UNIXServer.new("socket")].each(&:close)
    File.unlink("socket")
  end

  def processes
    trap("USR1", "IGNORE")
    Process.kill(0, Process.pid)
    Process.getrlimit(:NOFILE)
    Process.wait(spawn({ "A" => "b" }, "/bin/sh", "-c", "kill -TERM $$", "x" * 40, unsetenv_others: true))
  end

  def run(part)
    GC.disable
    File.exist?("begin")
    public_send(part)
    File.exist?("end")
  end
end

# frozen_string_literal: true

require "etc"

# A PostgreSQL or Redis server of the spec's own, on a Unix socket, for as long as a block runs.
module DataServers
  POSTGRESQL = Dir["/usr/lib/postgresql/*/bin"].max

  # Yields its URL.
  def with_redis
    skip "redis-server is not installed" unless system("command -v redis-server > /dev/null")

    Dir.mktmpdir("redis") do |folder|
      run_command("redis-server", "--port", "0", "--unixsocket", "#{folder}/socket", "--save", "") do |pid|
        eventually { File.exist?("#{folder}/socket") }
        yield "unix://#{folder}/socket"
        Process.kill("TERM", pid)
      end
    end
  end

  # Yields its URL.
  def with_postgresql
    skip "PostgreSQL is not installed" unless POSTGRESQL

    Dir.mktmpdir("postgresql") do |folder|
      create_cluster(folder)
      run_command("#{POSTGRESQL}/postgres", "-D", folder, "-k", folder, "-h", "", "-F", **as_owner) do |pid|
        eventually { system("#{POSTGRESQL}/pg_isready", "-q", "-h", folder, "-U", "spec", "-d", "postgres") }
        yield "postgresql://spec@#{folder.gsub("/", "%2F")}/postgres"
        Process.kill("INT", pid)
      end
    end
  end

  private

  # PostgreSQL refuses to run as root.
  def as_owner = { chdir: "/", **(Process.uid.zero? ? Etc.getpwnam("nobody").to_h.slice(:uid, :gid) : {}) }

  def create_cluster(folder)
    File.chown(*as_owner.values_at(:uid, :gid), folder)
    outcome = run_command("#{POSTGRESQL}/initdb", "-D", folder, "-U", "spec", "-A", "trust", "--no-sync", **as_owner)
    raise outcome.err unless outcome.status.success?
  end
end

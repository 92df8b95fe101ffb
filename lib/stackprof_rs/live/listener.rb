# frozen_string_literal: true

require_relative "sitting"

module StackprofRs
  # Lets `stackprof-rs ps`, `dump`, `top` and `attach` reach this process and its forks. The process listens until all
  # of its Listeners are stopped.
  class Listener
    SCHEMA = Config::Schema.new(listen: Config::BOOLEAN.default(true))
    # For a container whose temporary folder is read-only.
    SPARE_FOLDER = "/dev/shm"
    private_constant :SCHEMA, :SPARE_FOLDER

    @running = []

    class << self
      private

      attr_reader :running

      # For features that listen by the way, and must work even if that fails.
      def start_if(wanted)
        Log.rescuing("cannot listen for stackprof-rs") { new } if wanted && !Extension.linux_obstacle
      end

      def start_unless_turned_off = start_if(SCHEMA.resolve(SCHEMA.from_environment)[:listen])

      def open_socket
        @doorbell ||= Live::Sitting.install_doorbell
        troubles = Native.listen([ENV.fetch("TMPDIR", "").then { _1.empty? ? "/tmp" : _1 }, SPARE_FOLDER])
        return if troubles.empty? || @has_complained

        @has_complained = true
        outcome = Native.socket_path&.then { "It is at #{_1} instead" } || "`stackprof-rs dump` will not work"
        Log.error("cannot make a socket in #{troubles.join(", or in ")}. #{outcome}. TMPDIR chooses the folder.")
      end
    end

    def initialize
      @roster = nil
      return if Watcher.disabled?

      if (obstacle = Extension.linux_obstacle)
        Log.seldom("listening #{obstacle}")
      else
        Interrupts.undoing(-> { stop }) { Interrupts.deferred { start } }
      end
    end

    def running? = Listener.send(:running).include?(self)

    def stop
      Interrupts.deferred do
        running = Listener.send(:running)
        next unless running.delete(self)

        Native.stop_listening if running.empty?
        @roster.close
      end
      self
    end

    def inspect = "#<#{self.class} #{running? ? "running" : "stopped"}>"

    private

    def start
      @roster = Native::Subscription.roster
      Options.new({ frequency: 1 }).start(@roster)
      Listener.send(:running) << self
      Listener.send(:open_socket)
    end
  end
  private_constant :Live
end

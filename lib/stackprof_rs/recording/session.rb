# frozen_string_literal: true

module StackprofRs
  # One recording's life: start, stop, and writing `out:`. It takes no Mutex, so it works in a trap handler.
  class Session
    # From `StackprofRs.start`, oldest first.
    @listed = []
    # The sessions with an `out:` that has yet to be written.
    @unwritten = []

    class << self
      attr_reader :listed, :unwritten

      def stop_newest = Interrupts.deferred { listed.pop&.stop }

      # Writes without stopping, so that an `at_exit` block that runs later can still stop them.
      def write_at_exit
        return if @exit_hook

        @exit_hook = at_exit do
          @exit_hook = nil
          unwritten.dup.each { |session| session.write(session.snapshot, quietly: true) }
        end
      end
    end

    def initialize(options)
      @options = options
      @pid = options.out && Process.pid
      @subscription = Native::Subscription.new(true, true)
      @syscalls = options.syscall_spans
    end

    def start
      Interrupts.deferred do
        @options.start(@subscription, @syscalls)
        next unless @options.out

        Session.unwritten << self
        Session.write_at_exit
      ensure
        @syscalls.stop if @syscalls && !running?
      end
    end

    def start_listed
      recording = Recording.new(self)
      Interrupts.undoing(-> { discard }) do
        start
        Session.listed << self
        recording
      end
    end

    # The block's own exception matters more than a failure to write.
    def around(&block)
      Interrupts.between(-> { start }, ->(returned) { stop(returned&.first, quietly: returned.nil?) }, &block)
      @profile
    end

    def running? = @subscription.running?

    def stop(value = nil, quietly: false)
      Interrupts.deferred do
        native = @subscription.finish(@options.metadata, @syscalls&.stop)
        @profile ||= Profile.new(native, value)
        Session.listed.delete(self)
        write(@profile, quietly:) if @options.out && Session.unwritten.delete(self)
        @profile
      end
    end

    def snapshot
      native = @subscription.snapshot(@options.metadata, @syscalls&.snapshot)
      native ? Profile.new(native) : stop
    end

    def write(profile, quietly:)
      path = @options.out or return
      profile.write(Process.pid == @pid ? path : Output.for_process(path, Process.pid))
    rescue Error => e
      quietly ? Log.error(e.message) : raise
    end

    private

    def discard
      Session.unwritten.delete(self)
      stop
    end
  end
  private_constant :Session
end

# frozen_string_literal: true

require_relative "../runtime/own_thread"

module StackprofRs
  module Live
    # Records this process for one `attach` or `top`, on a thread that lasts only as long as the client does.
    class Sitting
      MOST_AT_ONCE = 4
      # In seconds. A client that has been suspended must not keep the process recording, or from exiting.
      LONGEST_RECORDING = 3600
      LONGEST_STALL = 2
      LONGEST_SEND = 60
      WINDOW = 1
      WINDOW_OPTIONS = { frequency: 99, max_memory: 16 << 20 }.freeze
      BUSY = "it is already being recorded by #{MOST_AT_ONCE} other commands".freeze

      @threads = []

      class << self
        # The extension sends this signal to its own thread when a client is waiting. The trap stays, because a signal
        # that found no handler would kill the process.
        def install_doorbell
          signal = Native.free_signal or return

          Traps.rubys_trap(signal) { Log.rescuing("cannot start a recording") { take_orders } }
          Native.doorbell = signal
        end

        private

        def take_orders
          while (order = Native.take_order)
            sitting = new(*order)
            @threads.select!(&:alive?)
            next sitting.refuse(BUSY) if @threads.size >= MOST_AT_ONCE

            @threads << OwnThread.new("live") { sitting.serve }.tap(&:start)
          end
        end
      end

      def initialize(descriptor, order)
        @client = IO.for_fd(descriptor, "r+b")
        @order = order
        @is_wanted = true
      end

      def serve
        @order[:command] == "record" ? record : send_windows
      rescue Error, ArgumentError => e
        refuse(e.message)
      ensure
        @client.close
      end

      def refuse(reason)
        say("error", reason)
        @client.close
      end

      private

      # The profile is also sent if the process exits first.
      def record
        session = Session.new(Options.new(chosen_options).in_this_process_only)
        Interrupts.ensuring(-> { deliver(session.stop) if session.running? }) do
          session.start
          wait(Duration.ns!(@order[:seconds] || LONGEST_RECORDING, "the duration") / 1e9) if say("started", "")
        end
      end

      def deliver(profile) = (say("profile", profile.to_pprof) if @is_wanted)

      # Only sampling options, each as the text of its flag.
      def chosen_options
        texts, metadata = @order.values_at(:options, :metadata).map { _1.is_a?(Hash) ? _1 : {} }
        known = texts.slice(*Options::SAMPLING.names - [:threads])
        { **known.to_h { |name, text| [name, Options::SAMPLING.type(name).parse(text.to_s)] }, metadata: }
      end

      def send_windows
        windows = Native::Subscription.new(false, true)
        Interrupts.ensuring(-> { windows.close }) do
          Interrupts.deferred { Options.new(WINDOW_OPTIONS).in_this_process_only.start(windows) }
          say("started", "")
          say("profile", windows.serialize({}).last) while @is_wanted && !wait(WINDOW)
        end
      end

      # True if the client has sent a byte, which means "stop", or has gone.
      def wait(seconds)
        return false unless IO.select([@client], nil, nil, [seconds, LONGEST_RECORDING].min) # rubocop:disable Lint/IncompatibleIoSelectWithFiberScheduler

        @is_wanted = !@client.read_nonblock(1, exception: false).nil?
        true
      rescue SystemCallError, IOError
        @is_wanted = false
        true
      end

      # False if the client has gone, or does not read.
      def say(kind, content)
        bytes = "#{kind} #{content.bytesize}\n".b << content.b
        deadline = Clock.now + (OwnThread.exiting? ? LONGEST_STALL : LONGEST_SEND)
        bytes = send_some(bytes) while @is_wanted && !bytes.empty? && Clock.now < deadline
        @is_wanted &&= bytes.empty?
      rescue SystemCallError, IOError
        @is_wanted = false
      end

      def send_some(bytes)
        sent = @client.write_nonblock(bytes, exception: false)
        return bytes.byteslice(sent..) if sent.is_a?(Integer)

        @is_wanted = !IO.select(nil, [@client], nil, LONGEST_STALL).nil? # rubocop:disable Lint/IncompatibleIoSelectWithFiberScheduler
        bytes
      end
    end
  end
end

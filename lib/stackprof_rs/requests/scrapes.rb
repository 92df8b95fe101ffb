# frozen_string_literal: true

require "stringio"
require_relative "../profile/folder"
require_relative "../runtime/own_thread"

module StackprofRs
  module Requests
    # Profiles of all workers for a few seconds. One worker gets the HTTP request, and under Unicorn can do nothing else
    # meanwhile, so it leaves an order that the others see within a second.
    #
    # An order is a folder, ID.MILLISECONDS.KIND. Each worker puts a claim in it, and later its profile.
    class Scrapes
      ORDER = /\A(?<id>[\hT-]+)\.(?<milliseconds>\d{1,6})\.(?<kind>profile|allocs|heap|collected)\z/
      MOST_AT_ONCE = 2
      # In seconds.
      TIME_TO_NOTICE = 1.2
      TIME_TO_ANSWER = 4
      LONGEST = 300

      def initialize(path, heap)
        @path = path
        @heap = heap
        @seen = []
        @running = {}
      end

      # Nil if too many are running here.
      def take(kind, seconds, settings)
        order = "#{Folder.new_id}.#{(seconds * 1000).ceil}.#{kind}"
        return if @running.size >= MOST_AT_ONCE

        Interrupts.ensuring(-> { withdraw(order) }) do
          @running[order] = began = Clock.now
          folder = place(order)
          own = Profile.read(StringIO.new(record(kind, seconds, settings)))
          own.merge(folder ? answers(folder, began, seconds) : [])
        end
      end

      def answer_others(settings)
        orders = File.directory?(@path) ? Dir.children(@path).map(&:b).grep(ORDER) : []
        (orders - @seen - @running.keys).each { |order| answer(order, settings) if made_within?(order, TIME_TO_ANSWER) }
        @seen = orders
        # The workers that gave these orders have died.
        orders.each { |order| FileUtils.rm_rf(File.join(@path, order)) unless made_within?(order, 2 * LONGEST) }
      end

      private

      def withdraw(order)
        FileUtils.rm_rf(File.join(@path, order))
        @running.delete(order)
      end

      def made_within?(order, seconds) = order > Folder.stamp(Clock.time - seconds)

      def place(order)
        File.join(@path, order).tap { |folder| FileUtils.mkdir_p(folder) }
      rescue SystemCallError => e
        Log.seldom("cannot ask the other workers for a profile", e)
      end

      def record(kind, seconds, settings)
        return @heap.pprof(collect_first: kind == "collected") if %w[heap collected].include?(kind)

        recorder = StackRecorder.new(cpu_time_enabled: kind == "profile", alloc_samples_enabled: kind == "allocs")
        recorder.record(**settings.sampling.except(:max_memory)) { sleep seconds }
        recorder.serialize!
      end

      def answer(order, settings)
        claim = File.join(@path, order, "#{Folder.new_id}.claim")
        File.write(claim, "")
        OwnThread.new("scrape") do
          bytes = record(order[ORDER, :kind], [order[ORDER, :milliseconds].to_i / 1000.0, LONGEST].min, settings)
          Output.write("#{claim}.pb.gz", bytes, nil) if bytes && File.exist?(claim)
        end.start
      rescue Errno::ENOENT
        nil
      end

      def answers(folder, began, seconds)
        files = -> { Dir.glob("*.claim", base: folder).map { |claim| File.join(folder, "#{claim}.pb.gz") } }
        sleep 0.05 while Clock.now < began + TIME_TO_NOTICE
        sleep 0.05 until files.call.all? { File.exist?(_1) } || Clock.now > began + seconds + TIME_TO_ANSWER
        files.call.select { File.exist?(_1) }.map { |file| Profile.read(file) }
      end
    end
  end
end

# frozen_string_literal: true

require_relative "background/worker"

module StackprofRs
  # Runs all of the process's periodic work on one thread. The thread starts with the first task, ends with the last,
  # and is replaced if something kills it. Tasks share the thread, so work that may block for long belongs on an
  # OwnThread of its own.
  #
  # A forked child starts with no tasks, because they hold the parent's data. Their owners schedule them again.
  module Background
    @worker = Worker.new

    # Runs the block again and again, with a pause of `seconds` before each run. Returns a Task.
    def self.every(seconds, &work)
      @worker = Worker.new if @worker.inherited?
      @worker.schedule(seconds, work)
    end
  end
  private_constant :Background
end

# frozen_string_literal: true

require_relative "../core"
require_relative "example_labels"
require_relative "run_plan"
require_relative "slow_call_session"
require_relative "spring_role"

module StackprofRs
  module CLI
    # Profiles the process that loads it, and its forks, until each exits.
    module ProfiledProcess
      # `exit!` skips `at_exit`, and is how forked job workers end.
      module BeforeImmediateExit
        def exit!(...)
          ProfiledProcess.finish
          super
        end
      end

      # The same for the private `Kernel#exit!`.
      module BeforePrivateImmediateExit
        define_method(:exit!, BeforeImmediateExit.instance_method(:exit!))
        private :exit!
      end

      class << self
        def start
          @plan = RunPlan.from_environment or return
          @spring = SpringRole.new(@plan)
          return @plan.note_spring if @spring.in_background?

          @plan.claim
          @session = start_session
          ExampleLabels.install
          Listener.send(:start_unless_turned_off)
          # Registered before any of the program's, so it runs after them.
          at_exit { finish }
          [Kernel, Process].each { |owner| owner.singleton_class.prepend(BeforeImmediateExit) }
          Object.include(BeforePrivateImmediateExit)
        end

        def finish
          @plan.note_spring if @spring.client?
          @session.stop&.then { |profile| @plan.write(profile) } if @session.running?
        rescue Error => e
          Log.error(e.message)
        end

        private

        def start_session
          seconds, *patterns = @plan.within
          return SlowCallSession.new(patterns, seconds, @plan.options) if seconds

          # Not `StackprofRs.start`, or the program's own `StackprofRs.stop` could end it.
          Session.new(Options.new(@plan.options)).tap(&:start)
        end
      end

      start
    end
  end
  private_constant :CLI
end

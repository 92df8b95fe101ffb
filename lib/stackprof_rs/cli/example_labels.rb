# frozen_string_literal: true

module StackprofRs
  module CLI
    # Labels the samples of each RSpec example and Minitest test with its name and file.
    #
    # A TracePoint on the one method that runs an example adds no frame to a failure's backtrace, as a wrapper would.
    module ExampleLabels
      # By the end of the path of the file whose `run` method runs one example.
      NAMERS = { "/rspec/core/example.rb" => :of_rspec, "/minitest/test.rb" => :of_minitest }.freeze
      OUTER = :stackprof_rs_labels_outside_examples

      class << self
        # This event comes once for each file, before the file runs. It does not slow other code.
        def install
          @traces = [TracePoint.new(:script_compiled) { notice(_1.instruction_sequence) }]
          @traces.first.enable
        end

        private

        def notice(code)
          _, namer = NAMERS.find { |ending, _| code.path.end_with?(ending) }
          method = namer && method_named("run", code) or return

          @traces << TracePoint.new(:call, :return) { _1.event == :call ? enter(namer, _1.self) : leave }
          @traces.last.enable(target: method)
        end

        def method_named(name, code)
          code.each_child do |child|
            found = child.label == name ? child : method_named(name, child)
            return found if found
          end
          nil
        end

        # An example may run others, as in a test of a plugin.
        def outer = Thread.current[OUTER] ||= []

        def enter(namer, example)
          outer << Labels.current
          name, file = send(namer, example)
          file &&= Text.of(file).delete_prefix("./").delete_prefix(Text.of("#{Profile.send(:working_folder)}/"))
          Labels.current = Labels.merge(Labels.current, { example: name, example_file: file }, {})
        rescue StandardError => e
          Log.seldom("an example is not labelled: #{e.message}")
        end

        def leave = Labels.current = outer.pop

        # An example without a description gets one only once it has run.
        def of_rspec(example)
          name, description, place, file = example.metadata.values_at(:full_description, :description, :location,
                                                                      :rerun_file_path)
          [description.to_s.empty? ? "#{name.strip} (#{place})" : name, file]
        end

        def of_minitest(test)
          ["#{test.class}##{test.name}", test.class.instance_method(test.name).source_location&.first]
        end
      end
    end
  end
end

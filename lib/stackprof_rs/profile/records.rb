# frozen_string_literal: true

module StackprofRs
  class Profile
    # A place in a stack. A C function has no file or line.
    Frame = Struct.new(:name, :file, :line)

    # A function in `top`. `line` is where its definition starts.
    Row = Struct.new(:name, :file, :line, :self_value, :total_value)

    # An interval on a thread's timeline. `duration` is in seconds.
    Span = Struct.new(:kind, :started_at, :duration, :thread_id, :thread_name, :attributes)

    # One sample, or a sum of samples that are alike.
    class Sample
      # Leaf first.
      attr_reader :frames

      # Hashes with Symbol keys.
      attr_reader :values, :labels

      # The end of the time that it stands for; nil for a sum.
      attr_reader :time

      def initialize(frames, values, labels, time)
        @frames = frames
        @values = values
        @labels = labels
        @time = time
      end
    end
  end
end

# frozen_string_literal: true

module StackprofRs
  # Why allocations or the heap cannot be profiled in this process.
  module MemorySupport
    RACTORS = "other Ractors are running, and Ruby does not report the objects that they free"

    class << self
      # nil where nothing is in the way.
      def obstacles
        allocations = Platform.tested? ? Native.memory_obstacle : Extension.linux_obstacle
        { allocations:, heap: allocations || Extension.linux_obstacle || (RACTORS if Ractor.count > 1) }
      end

      def ensure(**wanted)
        wanted.each do |name, value|
          obstacle = value && obstacles[name]
          raise UnsupportedError, "#{name} cannot be profiled here: #{obstacle}" if obstacle
        end
      end
    end
  end
  private_constant :MemorySupport
end

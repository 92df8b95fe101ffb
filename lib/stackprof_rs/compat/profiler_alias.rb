# frozen_string_literal: true

module StackprofRs
  # Defines `Profiler` as another name for StackprofRs, and gives the name up when the app is about to define its own.
  #
  # It has to be a real constant: `defined?` does not see a `const_missing`, and `autoload` fails in a trap handler.
  module ProfilerAlias
    LABELS = %w[<class:Profiler> <module:Profiler>].freeze
    # An indented one is nested or conditional.
    DEFINITION = /^(?:class|module) +(?:::)?Profiler\b(?!::)/
    # A file that looks for the name first is providing a stand-in for where the gem is absent.
    LOOKS_FIRST = /defined\?[( ]+:{0,2}Profiler\b/
    # The second level is for folders that Zeitwerk is told to collapse.
    AUTOLOADED = "{,*/}profiler{.rb,/}"

    # Zeitwerk ignores a file whose constant exists when it sets up, which it also does for each reload.
    module ZeitwerkSetup
      def setup = ProfilerAlias.offer_to(dirs) { super }
    end

    class << self
      def install
        # The files that are loading the gem were compiled before it could watch for them.
        take unless caller_locations.filter_map(&:absolute_path).uniq.any? { |path| defined_in?(path) }
      end

      # The block may set an autoload for the name. If it does not, the alias comes back.
      def offer_to(folders)
        return yield unless held? && folders.any? { |folder| Dir.glob(AUTOLOADED, base: folder).any? }

        begin
          give_up
          yield
        ensure
          take
        end
      end

      private

      def take
        return if Object.const_defined?(:Profiler)

        Object.const_set(:Profiler, StackprofRs)
        return unless RUBY_ENGINE == "ruby"

        follow_zeitwerk
        # This event comes once for each file, before the file runs. It does not slow other code.
        @loads = TracePoint.new(:script_compiled) { before_running(_1.instruction_sequence) unless _1.eval_script }
        @loads.enable
      end

      def held? = @loads && loaded?(:Profiler) && StackprofRs.equal?(Object.const_get(:Profiler))

      def loaded?(name) = Object.const_defined?(name) && !Object.autoload?(name)

      def give_up
        Object.send(:remove_const, :Profiler)
        @loads.disable
        @loads = nil
      end

      def before_running(code)
        follow_zeitwerk
        code.each_child do |body|
          give_up if LABELS.include?(body.label) && held? && defined_in?(code.absolute_path, line: body.first_lineno)
        end
      end

      def follow_zeitwerk
        return if @follows_zeitwerk || !loaded?(:Zeitwerk) || !defined?(::Zeitwerk::Loader)

        @follows_zeitwerk = ::Zeitwerk::Loader.prepend(ZeitwerkSetup)
      end

      def defined_in?(path, line: nil)
        source = File.file?(path.to_s) ? File.binread(path) : ""
        DEFINITION.match?(line ? source.lines[line - 1] : source) && !LOOKS_FIRST.match?(source)
      rescue SystemCallError
        false
      end
    end

    install
  end
  private_constant :ProfilerAlias
end

# frozen_string_literal: true

RSpec.describe "A watched method" do
  include_context "with watches"

  around do |example|
    verbose = $VERBOSE
    $VERBOSE = true
    expect { example.run }.not_to output.to_stderr
  ensure
    $VERBOSE = verbose
  end

  def names = captures.map(&:name)

  def reflection(holder)
    %i[public protected private].to_h do |visibility|
      listed = holder.send(:"#{visibility}_instance_methods", false).grep_v(/\A__stackprof_rs/)
      [visibility, listed.sort.to_h { |name| [name, holder.instance_method(name).arity] }]
    end
  end

  it "takes and gives what it did, with the same arity and visibility" do
    define(<<~RUBY)
      class Shapes
        def none = block_given? && yield
        def required(a, (b, c), _, _) = [a, b, c]
        def optional(a, b = :unset, *more, z) = [a, b, more, z]
        def keywords(rest, if:, k: :unset, **more) = [rest, binding.local_variable_get(:if), k, more]
        def both(*all, **options) = [all, options]
        def positional(options = {}) = options
        def no_keywords(a, **nil) = a
        def forwards(...) = both(...)
        ruby2_keywords def delegates(*all) = both(*all)
        def callee = __callee__
        def []=(key, value); [key, value]; end
        define_method(:defined) { |a, b = 2| [a, b] }
        attr_accessor :size
        protected def guarded = 1
        private def hidden = 2
      end
    RUBY
    calls = lambda do |shapes = Shapes.new|
      [shapes.none, shapes.none { 1 }, shapes.required(1, [2, 3], 4, 5), shapes.optional(1, 2),
       shapes.optional(1, 2, 3, k: 4), shapes.keywords({ a: 1 }, if: 2), shapes.keywords(1, if: 2, k: 3, "s" => 4),
       shapes.both({ a: 1 }), shapes.both(a: 1), shapes.positional(a: 1), shapes.no_keywords({ a: 1 }),
       shapes.forwards({ a: 1 }), shapes.forwards(1, a: 1), shapes.delegates({ a: 1 }), shapes.delegates(a: 1),
       shapes.callee, shapes.send(:[]=, 1, 2), shapes.defined(1), shapes.send(:size=, 3), shapes.size,
       shapes.send(:guarded), shapes.send(:hidden), reflection(Shapes)]
    end
    all = -> { [calls.call, Shapes.private_instance_methods(false), Shapes.instance_method(:optional).parameters] }
    before = all.call
    [{}, { counters: true }].each do |options|
      watching = watch("Shapes#*", **options)
      expect(calls.call).to eq(before.first)
      expect { Shapes.new.hidden }.to raise_error(NoMethodError, /private/)
      expect { Shapes.new.keywords(1) }.to raise_error(ArgumentError, /missing keyword/)
      expect(captures.slice!(0..).size).to eq(22)
      watching.stop
      expect(all.call).to eq(before)
    end
    expect([captures, logged]).to all(be_empty)
  end

  it "calls super once, from a class, a module and behind a prepended module" do
    define(<<~RUBY)
      class Root; def call = [:root]; end
      class Parent < Root; def call = [:parent, *super]; end
      module Mixin; def call = [:mixin, *super]; end
      module Before; def call = [:before, *super]; end
      class Child < Parent; include Mixin; prepend Before; def call = [:child, *super]; end
      class Quiet < Parent; private :call; end
      class Heir < Parent; alias run call; end
    RUBY
    results = -> { [Child.new.call, Quiet.new.send(:call), Heir.new.call, Heir.new.run, Quiet.new.respond_to?(:call)] }
    before = results.call
    watching = watch("Child#call", "Mixin#call", "Quiet#call", "Heir#call", "Heir#run")
    expect(results.call).to eq(before)
    expect(names).to eq(%w[Child#call Quiet#call Heir#call Heir#run])
    watching.stop
    expect(results.call).to eq(before)
  end

  it "is found in classes that are loaded later, however they define it" do
    watch("Later::*#work*", "Later::*.work", "Later::Heir#work", "Later::Mixer#work", "Later::Extender.work")
    define(<<~RUBY)
      module Later
        class Plain
          def self.method_added(name) = (@seen ||= []) << name
          def work = 1
          private def work_hard = 2
          define_method(:work_more) { 3 }
          def self.work = 4
        end
        class Heir < Plain; end
        module Tool; def work = 5; end
        class Mixer; include Tool; end
        module Extender; extend Tool; end
        module Function; def work = 6; module_function :work; end
      end
    RUBY
    plain = Later::Plain.new
    expect([plain.work, plain.send(:work_hard), plain.work_more, Later::Plain.work, Later::Heir.new.work,
            Later::Mixer.new.work, Later::Extender.work, Later::Function.work]).to eq([1, 2, 3, 4, 1, 5, 5, 6])
    expect(names).to eq(%w[Plain#work Plain#work_hard Plain#work_more Plain.work Heir#work Mixer#work Extender.work
                           Function.work].map { "Later::#{_1}" })
    expect(plain).not_to respond_to(:work_hard)
    expect(Later::Plain.instance_variable_get(:@seen)).to eq(%i[work work_hard work_more])
  end

  it "is found in a class that gets its name after its methods" do
    skip "Ruby 3.1 has no hook for a new constant" if RUBY_VERSION < "3.2"
    watch("Point#sum")
    define("Point = Struct.new(:x) { def sum = x }")
    expect([Point.new(3).sum, names]).to eq([3, ["Point#sum"]])
  end

  it "follows redefinition, alias chains and reloading" do
    define("class Patched; def work(a) = [a]; end")
    watching = watch("Patched#work")
    define("class Patched; alias plain_work work; def work(a, b) = plain_work(a) + [b]; end")
    expect(Patched.new.work(1, 2)).to eq([1, 2])
    first = Object.send(:remove_const, defined_constants.delete(:Patched))
    define("class Patched; def work = :reloaded; end")
    expect([Patched.new.work, names]).to eq([:reloaded, %w[Patched#work Patched#work]])
    watching.stop
    expect([first.new.work(1, 2), Patched.new.work, captures.size]).to eq([[1, 2], :reloaded, 2])
  end

  it "is left alone, with the reason, once it calls super from a module that a class has twice" do
    define("module Audit; def save = [*super, :audit]; end; class Base; def save = []; end")
    define("class Record < Base; end; class Order < Record; include Audit; end")
    watch("Audit#save")
    Order.new.save
    Record.include(Audit)
    expect([Order.new.save, names]).to eq([%i[audit audit], ["Audit#save"]])
    expect(logged).to match([/cannot watch Audit#save: it calls super, and a class has its module twice/])
  end

  it "is only reported for the class that the pattern names, which still follows its parent" do
    define("class Parent; def work = 1; end; class Heir < Parent; end; class List < Array; end")
    watch("Heir#work", "List#sort")
    define("class Parent; remove_method :work; def work = 2; end")
    expect([Parent.new.work, [2, 1].sort, names]).to eq([2, [1, 2], []])
    expect([Heir.new.work, List[2, 1].sort, Heir.instance_methods(false)]).to eq([2, [1, 2], []])
    expect(names).to eq(%w[Heir#work List#sort])
  end

  it "asks its receiver nothing, and can be bound to any object if it is a module's" do
    define(<<~RUBY)
      module Nosy
        def respond_to?(*) = raise("asked")
        def respond_to_missing?(*) = true
        def work = 1
      end
    RUBY
    watch("Nosy#*")
    expect([Object.new.extend(Nosy).work, Nosy.instance_method(:work).bind_call(BasicObject.new)]).to eq([1, 1])
  end

  it "may be any operator" do
    operators = %i[[] []= + - * / % ** +@ -@ ~ ! == != === =~ !~ < <= > >= <=> << >> & | ^ `]
    define("class Sums; #{operators.map { "def #{_1}(*); #{_1.inspect}; end" }.join("\n")}; end")
    watch("Sums#*")
    expect([operators.map { Sums.new.send(_1) }, names]).to eq([operators, operators.map { "Sums##{_1}" }])
  end

  it "takes no machine stack for recursion" do
    env = { "RUBY_THREAD_VM_STACK_SIZE" => (16 << 20).to_s, "RUBY_THREAD_MACHINE_STACK_SIZE" => (1 << 20).to_s }
    expect(answer_of(<<~RUBY, env:)).to eq(:bottom)
      class Deep; def down(depth, step = 1) = depth.zero? ? :bottom : down(depth - step); end
      Profiler.watch("Deep#down", slower_than: 60)
      answer Thread.new { Deep.new.down(50_000) }.value
    RUBY
  end

  it "lets go of a stopped watch and its callback, though YJIT keeps the wrapper", :yjit do
    expect(answer_of(<<~RUBY, flags: %w[--yjit --yjit-call-threshold=1])).to be < 5
      class Job; def work = 1; end
      def run_job = Job.new.work
      50.times { Profiler.watch("Job#work") { nil }.tap { run_job }.stop }
      GC.start
      answer ObjectSpace.each_object(Profiler::Watch).count
    RUBY
  end

  it "may be written in C, unless that would change what its caller sees" do
    watching = watch("Zlib::Deflate.deflate", "Kernel#binding", "Regexp#match", "*#sleep")
    expect(Zlib::Inflate.inflate(Zlib::Deflate.deflate("text"))).to eq("text")
    expect([names, watching.unmatched]).to match([["Zlib::Deflate.deflate"], include("Kernel#binding", "Regexp#match")])
  end
end

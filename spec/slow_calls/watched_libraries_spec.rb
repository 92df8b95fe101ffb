# frozen_string_literal: true

RSpec.describe "A watched program" do
  # Runs the script, which has a `Shop` and a `check` method, without a watch and with one that begins at either point.
  def expect_no_change(script, captures:, patterns: %w[Shop#* Shop.* Branch#pay])
    watch = "NAMES = []; WATCH = Profiler.watch(*#{patterns}, slower_than: 0) { NAMES << _1.name }"
    report = <<~RUBY
      during = check
      WATCH.stop if defined?(WATCH)
      tables = [Shop, Shop.singleton_class].map do |holder|
        (holder.instance_methods(false) + holder.private_instance_methods(false)).sort.map do |name|
          [name, holder.instance_method(name).then { [_1.parameters, _1.source_location&.first] }]
        end
      end
      answer [[during, check, tables], defined?(NAMES) && NAMES]
    RUBY
    quiet = "Profiler.logger = Class.new { def error(*) = nil }.new"
    plain, *watched = [[script], [watch, script], [script, watch]].map { answer_of([quiet, *_1, report].join("\n")) }
    expect(watched).to all(match([plain.first, include(*captures)]))
    plain.dig(0, 0)
  end

  def needs(feature)
    skip "#{feature} is not installed for this Ruby" unless run_ruby("require #{feature.inspect}").status.success?
  end

  it "delegates keywords with Forwardable, Delegator and ruby2_keywords" do
    expected = [5, 6, 7, 8, 9, [{ a: 1 }, :text]]
    expect(expect_no_change(<<~RUBY, captures: %w[Shop#charge Shop#pay Shop#refund])).to eq(expected)
      require "forwardable"
      require "delegate"
      class Till; def charge(cents:) = cents; def refund(cents:) = cents; end
      class Shop < DelegateClass(Till)
        extend Forwardable
        def_delegators :__getobj__, :charge
        def pay(*all) = charge(*all)
        alias settle pay
        ruby2_keywords :pay
        def refund(...) = super(...)
        def build(*all) = render(*all)
        def render(data, format: :text) = [data, format]
      end
      def check(shop = Shop.new(Till.new))
        [shop.charge(cents: 5), shop.pay(cents: 6), shop.settle(cents: 7), shop.refund(cents: 8),
         SimpleDelegator.new(shop).pay(cents: 9), shop.build(a: 1)]
      end
    RUBY
  end

  it "delegates with Active Support" do
    needs "active_support/version"
    expect(expect_no_change(<<~RUBY, captures: %w[Shop#charge])).to eq([5, 6])
      require "active_support"
      require "active_support/core_ext/module/delegation"
      class Till; def charge(cents:) = cents; def refund(cents:) = cents; end
      class Shop
        delegate :charge, to: :till
        delegate_missing_to :till
        def till = Till.new
      end
      def check = [Shop.new.charge(cents: 5), Shop.new.refund(cents: 6)]
    RUBY
  end

  it "stubs with Minitest" do
    needs "minitest"
    skip "Minitest 6 has no stubs" if answer_of('require "minitest"; answer Minitest::VERSION.to_i') >= 6
    expect(expect_no_change(<<~RUBY, captures: %w[Shop.rate Shop#pay])).to eq(%i[fake real fake paid paid])
      require "minitest/mock"
      class Shop; def self.rate = :real; def pay = :paid; end
      def check(shop = Shop.new)
        [Shop.stub(:rate, :fake) { Shop.rate }, Shop.rate, shop.stub(:pay, :fake) { shop.pay }, shop.pay, Shop.new.pay]
      end
    RUBY
  end

  it "stubs with RSpec, which verifies signatures" do
    expected = [:fake, [1, 0], [3, 0], :any, /Invalid keyword arguments/, /Wrong number of arguments/, :real, [1, 0]]
    expect(expect_no_change(<<~RUBY, captures: %w[Shop.rate Branch#pay])).to match(expected)
      require "rspec/mocks"
      include RSpec::Mocks::ExampleMethods
      RSpec::Mocks.configuration.verify_partial_doubles = true
      class Shop; def self.rate(day = 0) = :real; def pay(cents, tip: 0) = [cents, tip]; end
      class Branch < Shop; end
      def refusal; yield; rescue ArgumentError => e; e.message; end
      def check(shop = Shop.new)
        [*RSpec::Mocks.with_temporary_scope do
          refused = refusal { instance_double(Shop, pay: 1).pay(1, top: 2) }
          allow(Shop).to receive(:rate).and_return(:fake)
          allow(shop).to receive(:pay).and_call_original
          allow_any_instance_of(Branch).to receive(:pay).and_call_original
          results = [Shop.rate, shop.pay(1), Branch.new.pay(3)]
          allow_any_instance_of(Shop).to receive(:pay).and_return(:any)
          break [*results, Shop.new.pay(1), refused, refusal { Shop.rate(1, 2) }]
        end, Shop.rate, Branch.new.pay(1)]
      end
    RUBY
  end

  it "refines a method, imports one, and warns of its caller" do
    expected = ["5", "5 EUR", "5 EUR!", "-e"]
    expect(expect_no_change(<<~RUBY, captures: %w[Shop#label], patterns: %w[Shop#* Tax#*])).to eq(expected)
      class Shop
        def label = "5"
        def old = warn("old", uplevel: 1)
      end
      module Tax; def loud = "\#{label}\#{mark}"; def mark = "!"; end
      module Euros; refine(Shop) { def label = "\#{super} EUR"; import_methods Tax }; end
      module Priced; using Euros; def self.labels = [Shop.new.label, Shop.new.loud]; end
      def Warning.warn(text, **) = $warned = text[/[^:]*/]
      def check = [Shop.new.label, *Priced.labels, Shop.new.old || $warned]
    RUBY
  end
end

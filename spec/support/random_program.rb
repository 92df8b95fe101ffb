# frozen_string_literal: true

# Writes a program that defines and changes methods at random, as steps of source code with watches in between.
class RandomProgram
  # `watch` is a slot number, whose watch starts with `patterns`, or stops if there are none.
  Step = Struct.new(:source, :watch, :patterns, :counters)

  NAMES = %w[f f f g h].freeze
  HOLDERS = %w[A A A B B C M M N A.singleton_class B.singleton_class M.singleton_class ONE.singleton_class].freeze
  OWNERS = %w[A# A# B# B# C# C# M# N# *# A. B. C. M. *.].freeze
  SETUP = "module M; end; module N; end; class A; end; class B < A; end; class C < B; end; " \
          "ONE = C.new; STASH = []; COPIES = []; REFINED = []"
  # Parameters, and the values that they received.
  SIGNATURES = {
    "" => "", "a" => "a", "a, b = [a]" => "a, b", "a = 0, b = [a], c" => "a, b, c", "(a, b), _, _" => "a, b",
    "*rest" => "rest, Probes.received(*rest)", "a, *rest, &block" => "a, Probes.received(*rest, &block)",
    "a = 0, *rest, z" => "a, rest, z", "options = {}" => "options", "*" => "", "a, k:" => "a, k",
    "a = 0, k: [a], if: [k]" => "a, k, binding.local_variable_get(:if)", "*rest, **more" => "rest, more",
    "a = 0, k: 0, **more" => "a, k, more", "a, *, **" => "a", "*rest, **nil" => "rest",
    "..." => "Probes.received(...)", "a, ..." => "a, Probes.received(...)"
  }.freeze
  BLOCK_SIGNATURES = SIGNATURES.except("...", "a, ...").freeze
  CHANGES = { plain_def: 8, defined: 2, attribute: 1, function: 1, flag: 2, aliased: 3, chain: 1, copied: 2, around: 1,
              visibility: 3, mixin: 4, duplicate: 1, removal: 2, refinement: 1, hook: 1, stub: 1, unstub: 1, stash: 1,
              restore: 1, freezing: 1 }.flat_map { |change, weight| [change] * weight }.freeze

  attr_reader :namespace, :prologue, :steps

  def initialize(seed)
    @random = Random.new(seed)
    @namespace = "Program#{seed}"
    @running = []
    @count = 0
    @prologue = [SETUP, *Array.new(12) { change(_1 < 4 ? :plain_def : pick(CHANGES)) }]
    @steps = [toggle(0)] + Array.new(14) { one_in(6) ? toggle(pick([0, 1])) : Step.new(change(pick(CHANGES))) }
    @steps.push(*@running.dup.map { toggle(_1) }, Step.new(change(:restore)))
  end

  private

  def pick(choices) = choices.sample(random: @random)

  def one_in(count) = @random.rand(count).zero?

  def change(kind) = send(kind, pick(HOLDERS), pick(NAMES))

  def toggle(slot)
    return Step.new(nil, slot) if @running.delete(slot)

    @running << slot
    patterns = Array.new(pick([1, 3, 6])) { "#{namespace}::#{pick(OWNERS)}#{pick([*NAMES, "*"])}" }
    Step.new(nil, slot, patterns, one_in(5))
  end

  def inside(holder, source)
    return "class << #{holder.delete_suffix(".singleton_class")}; #{source}; end" if holder.include?(".")

    "#{%w[M N].include?(holder) ? "module" : "class"} #{holder}; #{source}; end"
  end

  def body(values, *extras)
    extra = pick(["nil", "__callee__", "Probes.upwards { super() }", "Probes.upwards { super(1) }", *extras])
    "Probes.ran(#{@count += 1}, __method__, [#{values}], #{extra})"
  end

  def definition(name)
    parameters, values = pick(SIGNATURES.to_a)
    "def #{name}(#{parameters}) = #{body(values, "(super if defined?(super))", "(yield 1 if block_given?)")}"
  end

  def plain_def(holder, name) = inside(holder, pick(["", "", "", "private; ", "ruby2_keywords "]) + definition(name))

  def defined(holder, name)
    parameters, values = pick(BLOCK_SIGNATURES.to_a)
    inside(holder, "define_method(:#{name}) { |#{parameters}| #{body(values)} }")
  end

  def attribute(holder, name) = inside(holder, "#{pick(%w[attr_reader attr_accessor])} :#{name}")

  def function(_, name) = inside("M", pick(["module_function :#{name}", "module_function; #{definition(name)}"]))

  def flag(holder, name) = inside(holder, "ruby2_keywords :#{name}")

  def aliased(holder, name) = inside(holder, "alias #{pick(NAMES)} #{name}")

  def chain(holder, name)
    old = "old#{@count += 1}"
    inside(holder, "alias_method :#{old}, :#{name}; def #{name}(...) = Probes.ran(:chain, #{old}(...))")
  end

  def copied(holder, name)
    source = one_in(4) ? "&M.method(:#{name})" : "#{pick(HOLDERS)}.instance_method(:#{name})"
    inside(holder, "define_method(:#{pick(NAMES)}, #{source})")
  end

  def around(holder, name)
    inside(holder, "old = instance_method(:#{name}); " \
                   "define_method(:#{name}) { |*all, **more| Probes.ran(:around, old.bind_call(self, *all, **more)) }")
  end

  def visibility(holder, name) = inside(holder, "#{pick(%w[private protected public])} :#{name}")

  def mixin(holder, _) = "#{holder}.#{pick(%w[include include prepend extend])}(#{pick(%w[M N])})"

  # Not A, because Ruby mixes up the refined methods of a class and of its copy.
  def duplicate(*) = "COPIES[0] = #{pick(%w[C C N])}.#{pick(%w[dup clone])}"

  def removal(holder, name) = inside(holder, "#{pick(%w[remove_method undef_method])} :#{name}")

  # Ruby caches the `super` of a refinement for too long, so each call defines it anew.
  def refinement(_, name)
    number = @count += 1
    refining = "module Refining#{number}; refine(A) { def #{name}(...) = [:refined, super] }; end"
    "#{refining}; here = binding; " \
      "module Using#{number}; using Refining#{number}; def self.call = C.new.#{name}(1); end; " \
      "REFINED[0] = -> { here.eval(#{refining.inspect}); Using#{number}.call }"
  end

  # A class with hooks in its own singleton is never duplicated, which the manual lists as a difference.
  def hook(*)
    name = pick(%w[method_added method_added method_removed singleton_method_added])
    source = "def #{name}(name) = Probes.heard(__method__, name)#{pick(["", " && super"])}"
    return "#{pick(%w[A B C M])}.extend(Module.new { #{source} })" if one_in(2)

    inside("#{pick(%w[B M])}.singleton_class", source.sub(/(?<=singleton_method_added).*\)\z/, '\0 && super'))
  end

  def stub(holder, name)
    inside(holder, "alias_method :saved, :#{name}; define_method(:#{name}) { |*| :stub }; STASH[1] = [self, :#{name}]")
  end

  def unstub(*)
    "holder, name = STASH[1]; holder&.module_eval { undef_method name; alias_method name, :saved; undef_method :saved }"
  end

  def stash(holder, name)
    "STASH[0] = [#{holder}, :#{name}, #{holder}.instance_method(:#{name})]; #{defined(holder, name)}"
  end

  def restore(*) = "holder, name, method = STASH[0]; holder&.remove_method(name)&.define_method(name, method)"

  def freezing(holder, name) = one_in(3) ? "#{pick(%w[A B C M N])}.freeze" : plain_def(holder, name)
end

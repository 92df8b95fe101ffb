# frozen_string_literal: true

require_relative "random_program"

# What the methods of a RandomProgram call, to tell what happened to them.
module Probes
  class << self
    attr_accessor :events, :depth

    # Stops a program that calls itself for ever.
    def upwards
      (self.depth += 1) > 8 ? :too_deep : yield
    rescue NoMethodError, ArgumentError => e
      e.class.name
    end

    def ran(*values) = values

    def received(*values, **keywords, &block) = [values, keywords, block&.call]

    def heard(*event) = events << event

    # Ruby does not warn of redefining a method that has been copied, as a watched one has.
    def warned(text) = text.match?(/redefined|previous definition/) || heard(text[/warning: .*/])
  end
end

# Runs a RandomProgram, and notes after each step all that its methods do and tell.
class ProgramRun
  NAMES = RandomProgram::NAMES.uniq.map(&:to_sym).freeze
  FLAGGED = Hash.ruby2_keywords_hash({ k: 3 }).freeze
  CALLS = [
    ->(object, name) { object.public_send(name) }, ->(object, name) { object.__send__(name, 1) { :block } },
    ->(object, name) { object.__send__(name, k: 2) }, ->(object, name) { object.__send__(name, 1, k: 2) },
    ->(object, name) { object.__send__(name, 1, { k: 2 }) },
    ->(object, name) { object.instance_exec { __send__(name, [1, 2], 3, FLAGGED) } }
  ].freeze

  def initialize(program)
    @program = program
    @space = Object.const_set(program.namespace, Module.new)
    Probes.events = []
    program.prologue.each { run(_1) }
  end

  def observations = @program.steps.map { |step| observe(step) }

  private

  def run(source) = attempt { @space.module_eval(source, "program.rb") && nil }

  def observe(step)
    Probes.events = []
    seen = { [:step] => [step.source && run(step.source), events(step)] }
    seen[[:refined]] = attempt { @space::REFINED.map(&:call) }
    @holders = holders
    receivers.to_a.product(NAMES) { |(label, object), name| seen[[:calls, label, name]] = calls(object, name) }
    @holders.each { |label, holder| seen.update(tables(label, holder), *NAMES.map { reflection(label, holder, _1) }) }
    seen
  end

  # A class's methods are copied in no particular order.
  def events(step) = step.source&.start_with?("COPIES") ? Probes.events.sort_by(&:inspect) : Probes.events.dup

  def receivers
    classes = %w[A B C].to_h { [_1, @space.const_get(_1)] }
    copy = @space::COPIES[0] || Kernel
    instances = classes.to_h { |name, type| ["#{name}#", type.new] }
    instances["copy#"] = copy.is_a?(Class) ? copy.new : Object.new.extend(copy)
    { **instances, **classes.transform_keys { "#{_1}." }, "M." => @space::M, "ONE" => @space::ONE, "copy." => copy }
  end

  def holders
    modules = %w[A B C M N].to_h { [_1, @space.const_get(_1)] }.merge("copy" => @space::COPIES[0]).compact
    { **modules.transform_keys { "#{_1}#" }, **modules.to_h { |name, owner| ["#{name}.", owner.singleton_class] },
      "ONE" => @space::ONE.singleton_class }
  end

  def calls(object, name)
    return [] unless object.respond_to?(name, true)

    [object.respond_to?(name), *CALLS.map { |call| attempt { with_identity(call.call(object, name)) } }]
  end

  # Further on, Ruby copies a flagged Hash or not, depending on whether the next method has a block parameter.
  def with_identity(result)
    [result, (result in [Integer, _, values, _]) && values.flatten.any? { _1.equal?(FLAGGED) }]
  end

  # What is under `:stopped` only has to agree when no watch runs.
  def tables(label, holder)
    lists = %i[public protected private].map { holder.send(:"#{_1}_instance_methods", false).sort }
    { [:methods, label] => lists.map { _1.grep_v(/\A__stackprof_rs/) }, [:stopped, label] => lists }
  end

  def reflection(label, holder, name)
    method = lookup(holder, name) or return {}
    { [:method, label, name] => [method.arity, method.original_name, @holders.key(method.owner), *named(method)],
      [:stopped, label, name] => [method.parameters, method.source_location],
      [:due, label, name] => due(holder, method) }
  end

  def lookup(holder, name)
    holder.instance_method(name) if holder.method_defined?(name) || holder.private_method_defined?(name)
  rescue NameError
    nil
  end

  # Blocks, and the names of anonymous parameters, may differ.
  def named(method) = method.parameters.filter_map { |kind, name| [kind, name.to_s[/\A[a-z]+/]] unless kind == :block }

  # Whether a pattern for the holder must catch the method as its own, or as an inherited one.
  def due(holder, method)
    above = holder.ancestors.drop(holder.ancestors.index(holder) + 1)
    return if holder.ancestors.index(method.owner).to_i < holder.ancestors.index(holder)
    return if method.owner != holder && method.name != method.original_name

    above.any? { lookup(_1, method.name)&.source_location == method.source_location } ? :inherited : :own
  end

  def attempt
    Probes.depth = 0
    shown(yield)
  rescue NameError => e
    [e.class.name, e.name]
  rescue StandardError, SystemStackError => e
    # Ruby's attribute readers do not count keywords among the given arguments.
    [e.class.name, e.message.gsub(/0x\h+|given \d+(?=, expected 0\))/, "")]
  end

  def shown(value)
    case value
    when Array then value.map { shown(_1) }
    when Hash then [:hash, *shown(value.to_a)]
    else value
    end
  end
end

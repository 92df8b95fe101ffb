# frozen_string_literal: true

require "stringio"
require_relative "work"

Object.include(Work)

def answer(value) = File.binwrite(ENV.fetch("SPEC_VALUE"), Marshal.dump(value))

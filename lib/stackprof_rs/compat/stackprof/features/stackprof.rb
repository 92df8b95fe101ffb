# frozen_string_literal: true

# Stands in for the stackprof gem's file of this name.
require_relative "../api"

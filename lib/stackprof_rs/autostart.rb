# frozen_string_literal: true

# Starts continuous export with the settings in the environment, for programs that are not Rails apps.
require_relative "../stackprof_rs"

StackprofRs.continuous

# frozen_string_literal: true

# Lets `stackprof-rs ps`, `dump`, `top` and `attach` reach this process and its forks, unless STACKPROF_RS_LISTEN=0.
require_relative "../stackprof_rs"

StackprofRs::Listener.send(:start_unless_turned_off)

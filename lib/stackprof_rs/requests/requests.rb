# frozen_string_literal: true

# A Tracker follows each request or job, through the extension, and an Archive stores those that were slow.
require_relative "../core"
require_relative "settings"
require_relative "tracker"

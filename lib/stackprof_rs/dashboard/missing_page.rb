# frozen_string_literal: true

require_relative "page"

module StackprofRs
  module Dashboard
    # For an address with nothing behind it, which is most often that of a capture that has been deleted.
    class MissingPage < Page
      TITLE = "Not found"
      REASON = "There is no such page. A capture may have been deleted to make way for newer ones."

      def facts = { error: REASON }

      private

      def content = empty(REASON, " ", link("Back to the slow requests", "/"))
    end
  end
end

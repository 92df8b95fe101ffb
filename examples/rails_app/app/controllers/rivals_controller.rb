# frozen_string_literal: true

# Requests that hold what others need.
class RivalsController < ActionController::Base
  def export = render(plain: Report.export)

  def refresh = render(plain: Rates.refresh)

  def build = render(plain: Work.crunch)

  def linger = render(plain: sleep(1))

  # Stands in for another company's slow API.
  def upstream = render(plain: sleep(0.7))
end

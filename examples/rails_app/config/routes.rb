# frozen_string_literal: true

Rails.application.routes.draw do
  root "causes#index"
  get "posts", to: "posts#index"
  get "search", to: "posts#search"
  get "export", to: "posts#export"
  Cause::ALL.each { |cause| get "causes/#{cause.action}", controller: "causes", action: cause.action }
  %w[export refresh build linger upstream].each { |action| get "rivals/#{action}", controller: "rivals", action: }
end

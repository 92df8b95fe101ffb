# frozen_string_literal: true

Rails.application.routes.draw do
  root "posts#index"
  get "posts", to: "posts#index"
  get "search", to: "posts#search"
  get "export", to: "posts#export"
end

# frozen_string_literal: true

require "zlib"

class PostsController < ActionController::Base
  # N+1: the view loads each post's comments with a query of its own.
  def index
    @posts = Post.select(:id, :title)
  end

  # Slow one time in 50.
  def search
    render json: SearchIndex.titles_with(params[:q].to_s)
  end

  # Spends its time in a C extension, without the GVL.
  def export
    send_data Zlib::Deflate.deflate(Post.pluck(:body).join("\n"), Zlib::BEST_COMPRESSION), filename: "posts.z"
  end
end

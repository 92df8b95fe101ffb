# frozen_string_literal: true

require_relative "../support/servers"

RSpec.describe "Continuous export in the example app", :any_ruby, :in_folder do
  include Servers

  it "needs only the environment, and labels each worker's samples with their endpoint" do
    skip_without("rails", "active_record", "sqlite3", "puma")
    env = { "STACKPROF_RS_TO" => File.absolute_path("out"), "STACKPROF_RS_FREQUENCY" => "500" }
    serve_example(*gem_command("puma"), "-w", "1", "--preload", "-b", "tcp://127.0.0.1:#{port}", env:) do
      10.times { expect(fetch("/posts").code).to eq("200") }
    end
    labels = Dir["out/*"].to_h { |file| Profiler::Profile.read(file).then { [_1.pid, _1.labels] } }
    expect(labels.size).to eq(2)
    expect(labels.values).to include(include(service: ["blog"], endpoint: ["PostsController#index"]))
  end
end

# frozen_string_literal: true

desc "Run the sampler's, hazards', tracer's and counters' specs in an emulated arm64 machine; needs Ruby 3.3"
task "spec:aarch64" do
  specs = %w[spec/accuracy spec/hazards spec/api/recording_spec.rb spec/api/tracer_spec.rb spec/api/injector_spec.rb]
  sh ".ci/aarch64", "--tag", "~exhaustive", *specs
  sh({ "COUNT_INSTRUCTIONS" => "1" }, ".ci/aarch64", "spec/api/collector_spec.rb")
end

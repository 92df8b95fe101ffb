# frozen_string_literal: true

# Profiles of scripts that call the extension in mixed.c.
module MixedStacks
  def self.library
    CExtension.build(File.join(__dir__, "mixed.c"), "-O2", "-g", "-fomit-frame-pointer", "-Wl,--build-id")
  end

  # `repeat` calls its block for some CPU time.
  def mixed_script(script, library: MixedStacks.library) = <<~RUBY
    require #{library.dump}
    def repeat(seconds) = (finish = cpu_now + seconds; yield while cpu_now < finish)
    #{script}
  RUBY

  def mixed_profile(script, **options) = profile_of(mixed_script(script), **options)

  # For each sample under the method, the names below it, outermost first.
  def calls_under(profile, method)
    stacks = samples_of(profile, under: method).select { |sample| sample.values[:cpu].positive? }
    stacks = stacks.reject { |sample| sample.labels[:state] == "gc" }
    stacks.map { |sample| sample.frames.map(&:name).take_while { |name| !name.include?(method) }.reverse }
  end

  def commonest(stacks) = stacks.tally.max_by(&:last)&.first
end

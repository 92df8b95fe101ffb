# frozen_string_literal: true

# Profiles of scripts that call the extension in mixed.c.
module MixedStacks
  def self.library
    @library ||= File.join(Subprocess.folder, "mixed.so").tap do |library|
      headers = RbConfig::CONFIG.values_at("rubyhdrdir", "rubyarchhdrdir").map { |path| "-I#{path}" }
      system("cc", "-shared", "-fPIC", "-O2", "-g", "-fomit-frame-pointer", "-Wl,--build-id", *headers, "-idirafter",
             "#{ROOT}/ext/stackprof_rs/include", "-o", library, File.join(__dir__, "mixed.c"), exception: true)
    end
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

# frozen_string_literal: true

module StackprofRs
  # The methods that give a profile in each format. Without a metric, each takes the profile's default one.
  class Profile
    # The format comes from the file's name unless it is given, and is :pprof for a name that says nothing.
    def write(target, format: nil, **format_options)
      path = File.path(target) if Output.path?(target)
      raise ArgumentError, "write needs a path or an IO, not #{target.class}" unless path || target.respond_to?(:write)

      name = path || (target.path if target.respond_to?(:path))
      content = content_for(Formats.writer(format, name), name, format_options)
      path ? Output.write(path, content, self) : Output.write_io(target, content.to_s, self)
      self
    end

    # Gzipped bytes.
    def to_pprof = @native.to_pprof

    # The viewer, as one page that asks for nothing else. `source: false` leaves out the text of the sampled lines.
    def to_html(title: nil, metric: nil, source: true)
      @native.to_html(metric.nil? ? nil : recorded(metric), title && Text.of(title), source, working_folder, nil)
    end

    # A line for each stack, with its value in the metric's unit.
    def to_folded(metric: nil) = @native.to_folded(recorded(metric))

    # Chrome trace events, as a JSON array.
    def to_tef(metric: nil) = @native.to_tef(timeline_metric(metric, "tef"))

    # JSON for the Firefox Profiler.
    def to_firefox(metric: nil, gzip: false)
      bytes = @native.to_firefox(timeline_metric(metric, "firefox"), gzip)
      gzip ? bytes : bytes.force_encoding(Encoding::UTF_8)
    end

    # Bytes for trace-cmd and KernelShark. Version 7 is compressed with :zstd, unless it is told :none.
    def to_trace_dat(version: 7, compression: nil) = TraceDat.new(@native, version:, compression:).to_s

    # StackProf's result in Marshal's format. Each of its samples stands for one interval of the metric.
    def to_stackprof(metric: nil, raw: true)
      raise UnsupportedError, "the stackprof format cannot hold a difference; use .pb.gz" if @native.difference?

      @native.to_stackprof(recorded(metric), raw ? true : false)
    end

    # Findings, totals by state, then the top functions. With `method:`, the lines, callers and callees of those named.
    # `idle: true` also counts the waits of threads that had nothing to do.
    def to_s(metric: nil, limit: 20, method: nil, color: false, idle: false)
      report(metric, limit, method, style: color ? :color : :plain, idle:)
    end

    # The same, to paste into a ticket.
    def to_markdown(metric: nil, limit: 10, method: nil, idle: false)
      report(metric, limit, method, style: :markdown, idle:)
    end

    private

    def to_capture_file = Native.capture_file(@native, working_folder)

    def to_dashboard_page(title, back) = @native.to_html(nil, title && Text.of(title), true, working_folder, back)

    # A difference's totals before and after, as its report has them.
    def sides(metric: nil, idle: false, **) = @native.sides(recorded(metric), idle)

    def content_for(writer, name, format_options)
      options = Formats.options(writer, name, format_options)
      writer == :to_trace_dat ? TraceDat.new(@native, **options) : public_send(writer, **options)
    end

    # With the table of `groups`, which are this profile's samples grouped by `by`.
    def grouped_report(groups, style, metric: nil, limit: style == :markdown ? 10 : 20, **options)
      report(metric, limit, nil, style:, idle: false, groups: groups.native, **options)
    end

    def report(metric, limit, method, **options)
      methods = method.nil? ? [] : methods_named(method, metric)
      @native.report(recorded(metric),
                     { limit: rows(limit), methods:, base_folder: working_folder, by: nil, groups: nil, **options })
    end

    # A template is found by its file, as a report shows it, and by its method's name.
    def methods_named(choice, metric)
      templates = @native.templates.group_by(&:first)
      found = Choice.methods_in(top(metric:, limit: nil).map(&:name) | templates.keys, choice)
      found.flat_map { |name| templates[name]&.map(&:last) || name }
    end

    # A timeline shows waits, so wall time fits it best.
    def timeline_metric(metric, format)
      return (metric.nil? && index_of(:wall)) || recorded(metric) unless @native.difference?

      raise UnsupportedError, "the #{format} format cannot hold a difference; use .html, .pb.gz, .folded or .txt"
    end

    def working_folder = Profile.send(:working_folder)
  end
end

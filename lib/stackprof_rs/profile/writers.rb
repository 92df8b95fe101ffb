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

    # The viewer, as one page that asks for nothing else. `source: false` leaves out the text of the app's lines.
    def to_html(title: nil, metric: nil, source: true)
      @native.to_html(recorded(metric), title && Text.of(title), source, working_folder)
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
    def to_s(metric: nil, limit: 20, method: nil, color: false) = report(metric, limit, method, color ? :color : :plain)

    # The same, to paste into a ticket.
    def to_markdown(metric: nil, limit: 10, method: nil) = report(metric, limit, method, :markdown)

    private

    def content_for(writer, name, format_options)
      options = Formats.options(writer, name, format_options)
      writer == :to_trace_dat ? TraceDat.new(@native, **options) : public_send(writer, **options)
    end

    def report(metric, limit, method, style)
      names = method.nil? ? [] : methods_named(method, metric)
      @native.report(recorded(metric), rows(limit), names, style, working_folder)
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

    def working_folder
      Dir.pwd
    rescue SystemCallError
      nil
    end
  end
end

# What the first release, commit 818da77, offered. Add to this file; never change or remove an entry.

# A module's name, then its public methods. `[a]` is optional, `[a:]` an optional keyword, and `*` any number.
# Keywords that go to a `**` are tried in interface_spec.rb.
modules:
  StackprofRs: >-
    .capabilities .collector([measure_overhead:],[events:]) .continuous(**) .injector .logger .logger=(logger)
    .profile(**) .span(kind,**) .start(**) .stop .to_tef(events) .tracer([timeout],[threads:],**) .unavailable
    .watch(*,**) .with_labels([labels],**)
  StackprofRs::Capture: >-
    .new(profile,[labels:],[counters:],[path:]) #breakdown #cause #counters #elapsed #labels #name #path #preempted
    #profile #started_at #to_s
  StackprofRs::Collector: >-
    .start([measure_overhead:],[events:]) #stop
  StackprofRs::Counter: >-
    #[](field) #allocations #branch_misses #cache_misses #context_switches #cpu_time_ns #cycles #deconstruct_keys(keys)
    #gc_count #gc_time_ns #instruction_count #page_faults #scaled #time_enabled_ns #to_h #to_s #unavailable #value
    #wall_time_ns
  StackprofRs::Error: >-
    #profile
  StackprofRs::Exporter: >-
    #flush([timeout:]) #running? #stats #stop([timeout:])
  StackprofRs::FormatError: >-
    #profile
  StackprofRs::Injector: >-
    .new #hits #inject(syscall,action,value,[condition],**) #run([timeout],[threads:])
  StackprofRs::JobMiddleware: >-
    .new([options],**) #around(job) #call(worker,job,queue) #flush #measure(name,**) #stop
  StackprofRs::Middleware: >-
    .new(app,[options],**) #call(env) #flush #stop
  StackprofRs::PermissionError: >-
    #profile
  StackprofRs::Profile: >-
    .read(source) #default_metric #diff(baseline) #duration #each_sample #filter([labels:],[thread:]) #labels #merge(*)
    #metadata #metrics #pid #spans #started_at #stats #to_firefox([metric:],[gzip:]) #to_folded([metric:])
    #to_html([title:],[metric:],[source:]) #to_markdown([metric:],[limit:],[method:]) #to_pprof
    #to_s([metric:],[limit:],[method:],[color:]) #to_stackprof([metric:],[raw:]) #to_tef([metric:])
    #to_trace_dat([version:],[compression:]) #top([metric:],[limit:]) #total(metric) #value #write(target,[format:],**)
  StackprofRs::Profile::Frame: >-
    #file #line #name
  StackprofRs::Profile::Row: >-
    #file #line #name #self_value #total_value
  StackprofRs::Profile::Sample: >-
    #frames #labels #time #values
  StackprofRs::Profile::Span: >-
    #attributes #duration #kind #started_at #thread_id #thread_name
  StackprofRs::Recording: >-
    #running? #snapshot #stop
  StackprofRs::SerializeError: >-
    #profile
  StackprofRs::StackRecorder: >-
    .new([cpu_time_enabled:],[alloc_samples_enabled:],[heap_samples_enabled:]) #clear #record(**) #reset_after_fork
    #running? #serialize #serialize! #start([frequency:],**) #stats #stop
  StackprofRs::Syscall: >-
    #==(other) #args #backtrace #deconstruct_keys(keys) #duration #eql?(other) #errno #hash #line #name #pid #result
    #retval #tid #timestamp #to_h #to_s
  StackprofRs::Trace: >-
    #[](index,[length]) #dropped #each #empty? #last([count]) #length #signals #size #summary([by:]) #syscalls
    #to_profile #to_s #value
  StackprofRs::Trace::Summary: >-
    #[](index) #each #empty? #last([count]) #size #to_s([limit:])
  StackprofRs::Trace::Summary::Row: >-
    #calls #duration #errors #key #syscalls
  StackprofRs::TraceSignal: >-
    #==(other) #deconstruct_keys(keys) #details #eql?(other) #hash #name #pid #tid #timestamp #to_h #to_s
  StackprofRs::UnsupportedError: >-
    #profile
  StackprofRs::Watch: >-
    #measure(name,**) #running? #stop #unmatched
  StackProf: >-
    .results([out]) .run([options],**) .running? .sample .start([options],**) .stop .use_postponed_job!
  StackProf::Middleware: >-
    .enabled .enabled=(value) .enabled?(env) .interval .interval=(value) .metadata .metadata=(value) .mode
    .mode=(value) .path .path=(value) .raw .raw=(value) .save .new(app,[options]) #call(env)
  StackProf::Report: >-
    .from_file(file) .from_json(json) .parse_json(json) .new(data) #+(other) #data #files #frames([sort_by_total])
    #max_samples #modeline #overall_samples #print_alphabetical_flamegraph([out],[skip_common]) #print_callgrind([out])
    #print_d3_flamegraph([out],[skip_common]) #print_debug #print_dump([out]) #print_file(filter,[out])
    #print_files([sort_by_total],[limit],[out]) #print_flamegraph(out,skip_common,[alphabetical])
    #print_graphviz([options],[out]) #print_json([out]) #print_method(name,[out]) #print_stackcollapse
    #print_text([sort_by_total],[limit],[select_files],[reject_files],[select_names],[reject_names],[out])
    #print_timeline_flamegraph([out],[skip_common]) #version #walk_method(name)
  Cirron: >-
    .calculate_overhead .collector([measure_overhead:]) .end(handle,counter) .injector .start .to_tef(events)
    .tracer([timeout])
  Cirron::Injector: >-
    .new #inject(syscall,action,value,[when_condition]) #run([timeout])
  Counter: >-
    #branch_misses #instruction_count #page_faults #time_enabled_ns #to_s
  Syscall: >-
    .new(**) #args #duration #name #pid #retval #timestamp #to_s
  TraceSignal: >-
    .new(**) #details #name #pid #timestamp #to_s
  Minitest::Assertions: >-
    #assert_syscalls(*,[message:],**) #refute_allocations([message:]) #assert_instructions([message:],**)
    #refute_syscalls(*,[message:]) #assert_allocations([message:],**)
  RSpec::Matchers: >-
    #execute_instructions #make_syscalls(*) #allocate_objects

constants:
  - Profiler
  - StackprofRs::VERSION
  - StackProf::VERSION
  - Cirron::Injector::VALID_ACTIONS

ancestors:
  StackprofRs::Error: StandardError
  StackprofRs::FormatError: StackprofRs::Error
  StackprofRs::PermissionError: StackprofRs::Error
  StackprofRs::SerializeError: StackprofRs::Error
  StackprofRs::UnsupportedError: StackprofRs::Error
  StackprofRs::Trace: Enumerable
  StackprofRs::Trace::Summary: Enumerable

# Each path, with a constant that it must provide. Rails' own is in interface_spec.rb.
requires:
  stackprof_rs: Profiler
  stackprof_rs/core: StackprofRs::Profile
  stackprof_rs/autostart: Profiler::Exporter
  stackprof_rs/cirron: Cirron
  stackprof_rs/rspec: RSpec::Matchers
  stackprof_rs/minitest: Minitest::Assertions
  stackprof_rs/stackprof: StackProf
  stackprof_rs/stackprof stackprof: StackProf
  stackprof_rs/stackprof stackprof/autorun: StackProf
  stackprof_rs/stackprof stackprof/middleware: StackProf::Middleware
  stackprof_rs/stackprof stackprof/report: StackProf::Report
  stackprof_rs/stackprof stackprof/stackprof: StackProf
  stackprof_rs/cirron cirron: Cirron

commands:
  run: >-
    -oa.pb.gz --out=a.pb.gz --within=A#b --slower-than=10ms -F99 --frequency=99 --threads=current --signals --no-signals
    --native --no-native --max-depth=9 --max-memory=1MiB --metadata=a=b --allocations --allocations=exact
    --no-allocations --heap --no-heap --syscalls --no-syscalls --scheduler --no-scheduler --kernel-events=sched:sched_switch
  stat: -ecycles --events=cycles
  trace: -oa.json --out=a.json -eread --only=read -c --summary -s9 --string-limit=9 --max-events=9
  record: >-
    -oa.pb.gz --out=a.pb.gz --output=a.pb.gz -p99999999 --pid=99999999 --cgroup=none -a --all -d1s --duration=1s -F99
    --frequency=99 -ecycles --event=cycles -n9 --maxframes=9 --stack-size=8KiB --within=main --slower-than=10ms -v
    --verbose --event-list -g --gmon -Geven --hist-split=even -f --force
  report: >-
    -mwall --metric=wall -la=b --label=a=b -tmain --thread=main --since=30m --until=14:05 --method=a -n9 --limit=9
    --markdown
  view: >-
    -oa.html --out=a.html --open --no-open --title=a --no-source -mwall --metric=wall -la=b --label=a=b -tmain
    --thread=main --since=30m --until=14:05
  convert: >-
    -ffolded --format=folded -mwall --metric=wall --file-version=6 --compression=none -la=b --label=a=b -tmain
    --thread=main
  merge: >-
    -oa.pb.gz --out=a.pb.gz -ffolded --format=folded -mwall --metric=wall -la=b --label=a=b -tmain --thread=main
    --since=30m --until=14:05
  diff: >-
    -mwall --metric=wall -la=b --label=a=b -tmain --thread=main -n9 --limit=9 --markdown -oa.html --out=a.html
    --fail-over=5
  doctor: -h

# The names after STACKPROF_RS_ that give an option's default.
environment:
  run: FREQUENCY THREADS SIGNALS ALLOCATIONS HEAP NATIVE SYSCALLS SCHEDULER KERNEL_EVENTS MAX_DEPTH MAX_MEMORY SIGNAL
  middleware: >-
    SLOWER_THAN KEEP MAX_BYTES MAX_PER_MINUTE MOUNT_AT SPANS COUNTERS ALLOCATIONS HEAP FREQUENCY SIGNALS MAX_DEPTH
    NATIVE SCHEDULER KERNEL_EVENTS MAX_MEMORY
  continuous: SERVICE LABELS EVERY FREQUENCY BUDGET ALLOCATIONS HEAP MAX_BYTES TENANT HEADERS SIGNALS MAX_DEPTH MAX_MEMORY

formats:
  pprof: [.pb.gz, .pprof]
  html: [.html]
  folded: [.folded]
  text: [.txt]
  markdown: [.md]
  tef: [.json]
  firefox: [.firefox.json, .firefox.json.gz]
  trace_dat: [.dat]
  stackprof: [.dump]

capabilities: [sampling, high_frequency, kernel_time, gvl, gc_spans, line_numbers, all_threads, hardware_counters, syscalls, scheduler, kernel_events, allocations, heap, native]

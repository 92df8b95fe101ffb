//! Real stacks of a C program, with binutils as the judge of names and lines.

#![cfg(test)]

mod programs;

use std::path::Path;

use programs::*;
use stackprof_linux::unwind::*;

const CALLS: [&str; 6] = ["innermost", "inlined", "compare", "with_array", "main", "_start"];

fn names_in(folder: &Path) -> (End, Vec<String>) {
    let (stopped, mut modules) = (Stopped::start(&folder.join("calls"), &[]), Modules::default());
    let (unwound, frames) = stopped.unwind(&stopped.space(), &mut modules);
    (unwound.end, own_names(&modules, &frames))
}

fn whole() -> (End, Vec<String>) {
    (End::EntryPoint, CALLS.map(String::from).into())
}

#[test]
fn names_lines_and_inlined_calls_are_those_of_addr2line() {
    for (name, flags) in
        [("pie", &["-pie", "-fPIE"][..]), ("fixed", &["-no-pie", "-gdwarf-4"]), ("packed", &["-gz=zlib"])]
    {
        let folder = build(name, flags);
        let (stopped, mut modules) = (Stopped::start(&folder.join("calls"), &[]), Modules::default());
        let (unwound, frames) = stopped.unwind(&stopped.space(), &mut modules);
        assert_eq!((unwound.end, own_names(&modules, &frames)), whole());
        assert_eq!((unwound.by_cfi as usize, unwound.by_frame_pointer), (frames.len() - 1, 0));

        let (mut ours, mut theirs) = (String::new(), String::new());
        for (function, frame) in &own_frames(&modules, &frames)[..CALLS.len() - 1] {
            ours += &format!("{}\n{}:{}\n", function.name, function.file.as_ref().unwrap(), frame.line.unwrap());
            if let Some(address) = frame.address.filter(|address| !address.is_inlined) {
                let lines = run("addr2line", &["-fie", "calls", &format!("{:#x}", address.value)], &folder);
                theirs.extend(lines.lines().flat_map(|line| [line.split(" (discr").next().unwrap(), "\n"]));
            }
        }
        assert_eq!(ours, theirs);
        let program = modules.get(frames.last().unwrap().module);
        assert!(run("readelf", &["-n", "calls"], &folder).contains(&format!("ID: {}\n", program.build_id().unwrap())));
        let symbol = program.functions().find(|symbol| symbol.name == "with_array").unwrap();
        let heading = format!("{:x} <with_array> (File Offset: {:#x}):", symbol.address, symbol.file_offset);
        assert!(run("objdump", &["-dF", "calls"], &folder).contains(&heading));
    }
}

#[test]
fn a_stack_goes_on_past_a_signal_handler() {
    let folder = build("handler", &[]);
    let (stopped, mut modules) = (Stopped::start(&folder.join("calls"), &["in a handler"]), Modules::default());
    let (unwound, frames) = stopped.unwind(&stopped.space(), &mut modules);
    assert_eq!(own_names(&modules, &frames)[3..], ["with_array", "handler", "main", "_start"]);
    assert_eq!(unwound.end, End::EntryPoint);
}

#[test]
fn a_cut_stack_says_why() {
    let (stopped, mut modules) = (Stopped::start(&build("cut", &[]).join("calls"), &[]), Modules::default());
    let (space, mut frames) = (stopped.space(), Vec::new());
    let mut unwind = |bytes: usize, most| {
        (space.unwind(&mut modules, &stopped.registers, &stopped.stack[..bytes], most, &mut frames).end, frames.len())
    };
    assert_eq!(unwind(stopped.stack.len(), 3), (End::MaxFrames, 3));
    assert_eq!(unwind(0, 100).0, End::StackCopyEnded);
}

#[test]
fn code_without_eh_frame_is_unwound_by_what_it_has() {
    let without = ["-fno-asynchronous-unwind-tables", "-fno-unwind-tables"];
    assert_eq!(names_in(&build("debug_frame", &without)), whole());

    let folder = build("frame_pointer", &[&without[..], &["-g0", "-fno-omit-frame-pointer"]].concat());
    let (stopped, mut modules) = (Stopped::start(&folder.join("calls"), &[]), Modules::default());
    let (unwound, frames) = stopped.unwind(&stopped.space(), &mut modules);
    assert_eq!(own_names(&modules, &frames), ["innermost", "compare", "with_array", "main", "_start"]);
    assert_eq!(unwound.by_frame_pointer, 4);
}

#[test]
fn a_stripped_program_gets_names_only_from_its_own_debug_file() {
    for (name, build_id) in [("linked_by_id", "-Wl,--build-id"), ("linked_by_checksum", "-Wl,--build-id=none")] {
        let (folder, other) = (build(name, &[build_id]), build(&format!("other_{name}"), &[build_id, "-O1"]));
        run("objcopy", &["--only-keep-debug", "calls", "calls.debug"], &folder);
        run("objcopy", &["--strip-all", "--add-gnu-debuglink=calls.debug", "calls"], &folder);
        assert_eq!(names_in(&folder), whole());

        std::fs::copy(other.join("calls"), folder.join("calls.debug")).unwrap();
        let symbols = run("nm", &["calls.debug"], &folder);
        let (end, names) = names_in(&folder);
        assert_eq!((end, names.len()), (End::EntryPoint, CALLS.len() - 1));
        assert!(symbols.contains("innermost") && names.iter().all(|name| name.starts_with("calls+0x")), "{names:?}");
    }
}

#[test]
fn copies_of_a_file_are_one_module() {
    for (name, build_id) in [("same_id", "-Wl,--build-id"), ("same_bytes", "-Wl,--build-id=none")] {
        let (folder, other) = (build(name, &[build_id]), build(&format!("not_{name}"), &[build_id, "-O1"]));
        std::fs::copy(folder.join("calls"), folder.join("copy")).unwrap();
        let mut modules = Modules::default();
        let ids = [folder.join("calls"), folder.join("copy"), other.join("calls")].map(|it| modules.open(&it).unwrap());
        assert!(ids[0] == ids[1] && ids[0] != ids[2]);
    }
}

#[test]
fn a_replaced_program_is_not_given_the_names_of_its_successor() {
    let (folder, other) = (build("replaced", &[]), build("successor", &["-Dinnermost=wrong", "-Dcompare=also_wrong"]));
    let stopped = Stopped::start(&folder.join("calls"), &[]);
    let (early, late) = (stopped.space(), stopped.space());
    std::fs::rename(other.join("calls"), folder.join("calls")).unwrap();

    // While it runs, it can be read through the process.
    let mut modules = Modules::default();
    let (_, frames) = stopped.unwind(&early, &mut modules);
    let (registers, stack) = (stopped.registers, stopped.stack.clone());
    drop(stopped);
    assert_eq!(own_names(&modules, &frames), ["innermost", "compare", "with_array", "main", "_start"]);

    let (mut modules, mut frames) = (Modules::default(), Vec::new());
    late.unwind(&mut modules, &registers, &stack, 100, &mut frames);
    assert_eq!(own_names(&modules, &frames)[0], "[calls]");
    assert!(modules.problems().next().unwrap().contains("another file has taken its place"));
    assert_eq!(modules.get(frames[0].module).kind(), ModuleKind::Elf);
}

#[test]
fn damage_costs_only_the_names_in_the_damaged_file() {
    let folder = build("damaged", &[]);
    let stopped = Stopped::start(&build("healthy", &[]).join("calls"), &[]);
    let maps = std::fs::read_to_string(format!("/proc/{}/maps", stopped.pid())).unwrap();
    let text = maps.lines().find(|line| line.contains("r-xp") && line.ends_with("/calls")).unwrap();
    let numbers: Vec<u64> = text.split(['-', ' ']).filter_map(|it| u64::from_str_radix(it, 16).ok()).collect();
    let (healthy, path) = (std::fs::read(format!("/proc/{}/exe", stopped.pid())).unwrap(), folder.join("calls"));
    let (start, length, file_offset) = (numbers[0], numbers[1] - numbers[0], numbers[2]);
    let mapping =
        Mapping { start, length, file_offset, path: path.as_os_str().as_encoded_bytes(), inode: None, build_id: None };

    let mut random = fastrand::Rng::with_seed(1);
    let (mut whole_stacks, rounds) = (0, 300);
    for round in 0..rounds {
        let mut bytes = healthy.clone();
        match round % 3 {
            0 => bytes.truncate(random.usize(..bytes.len())),
            _ => (0..random.usize(1..100)).for_each(|_| bytes[random.usize(..healthy.len())] = random.u8(..)),
        }
        std::fs::write(&path, bytes).unwrap();
        let (mut space, mut modules) = (stopped.space(), Modules::default());
        space.map(&mapping);
        let (unwound, frames) = stopped.unwind(&space, &mut modules);
        if round % 2 == 0 {
            std::fs::write(&path, "").unwrap();
        }
        let own: Vec<_> = frames.iter().copied().filter(|it| modules.get(it.module).path() == path).collect();
        assert!(own_names(&modules, &own).len() >= own.len());
        assert!(modules.get(frames[0].module).unwind_range(frames[0].address).is_some());
        whole_stacks += usize::from(unwound.end == End::EntryPoint);
    }
    assert!((1..rounds).contains(&whole_stacks), "{whole_stacks}");
}

#[test]
fn the_vdso_has_its_symbols() {
    let (space, mut modules) = (AddressSpace::of_own_process().unwrap(), Modules::default());
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    let (start, _) = maps.lines().find(|line| line.ends_with("[vdso]")).unwrap().split_once('-').unwrap();
    let module = space.locate(&mut modules, u64::from_str_radix(start, 16).unwrap()).module;
    let vdso = modules.get(module);
    assert_eq!(vdso.kind(), ModuleKind::Vdso);
    let function = vdso.functions().find(|symbol| symbol.name.ends_with("clock_gettime")).unwrap();
    assert!(vdso.unwind_range(function.address).is_some());
}

#[test]
fn compiled_code_is_named_by_the_perf_map() {
    let pid = std::process::id() as i32;
    let (path, mut space, mut modules) = (format!("/tmp/perf-{pid}.map"), AddressSpace::new(pid), Modules::default());
    std::fs::write(&path, "1000 100 old\nnonsense\n0x1000 0x20 JS:~new one\n2000 10 cut of").unwrap();
    space.map(&Mapping { start: 0x1000, length: 0x2000, file_offset: 0, path: b"//anon", inode: None, build_id: None });
    let mut stacks = stackprof_profile::model::Stacks::default();
    let names = [0x101f, 0x1020, 0x2000].map(|address| {
        let location = space.locate(&mut modules, address);
        let frame = Namer::default().frames(&modules, &mut stacks, location)[0];
        stacks.functions()[stacks.frame(frame).function as usize].name.clone()
    });
    std::fs::remove_file(path).unwrap();
    assert_eq!(names, ["JS:~new one", "[jit]", "[jit]"]);
}

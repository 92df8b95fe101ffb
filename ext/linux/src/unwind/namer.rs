//! Turns locations into a profile's frames.

use std::sync::Arc;

use foldhash::HashMap;
use stackprof_profile::model::{Address, Binary, Frame, FrameId, Function, StackId, Stacks, lossless_text};

use super::debug_info::Call;
use super::{Location, Module, ModuleId, ModuleKind, Modules, contained};

/// Remembers the ids that it has made, so it serves one `Stacks`.
pub struct Namer {
    most_debug_bytes: u64,
    binaries: HashMap<ModuleId, Arc<Binary>>,
    frames: HashMap<Location, Box<[FrameId]>>,
}

impl Default for Namer {
    fn default() -> Self {
        Self::with_debug_info_up_to(u64::MAX)
    }
}

impl Namer {
    /// A module with more DWARF than this gets names from its symbols, and no lines or inlined frames.
    pub fn with_debug_info_up_to(most_debug_bytes: u64) -> Self {
        Self { most_debug_bytes, binaries: HashMap::default(), frames: HashMap::default() }
    }

    /// Hangs `frames`, which are leaf first, under `caller`. If their root `is_cut` off, the stack says so.
    pub fn stack(
        &mut self,
        modules: &Modules,
        stacks: &mut Stacks<Function>,
        mut caller: StackId,
        frames: &[Location],
        is_cut: bool,
    ) -> StackId {
        if is_cut {
            let gap = stacks.intern_named(&Function::synthetic(Function::TRUNCATED));
            caller = stacks.push_call(caller, gap, None);
        }
        for &location in frames.iter().rev() {
            caller = self.frames(modules, stacks, location).iter().fold(caller, |it, &frame| stacks.push(it, frame));
        }
        caller
    }

    /// The function at `location`, and then the calls that are inlined there, outermost first.
    pub fn frames(&mut self, modules: &Modules, stacks: &mut Stacks<Function>, location: Location) -> &[FrameId] {
        self.frames.entry(location).or_insert_with(|| {
            let module = modules.get(location.module);
            let binary = self.binaries.entry(location.module).or_insert_with(|| binary_of(module));
            let calls = calls_at(module, location.address, self.most_debug_bytes);
            let frames = calls.into_iter().enumerate().map(|(depth, Call { name, file, line })| {
                // Without a source file, the binary is the next best thing to show.
                let file = file.or_else(|| Some(binary.path.clone()));
                let function =
                    Function { name: name.unwrap_or_default(), file, line: None, binary: Some(binary.clone()) };
                let address = Some(Address { value: location.address, is_inlined: depth > 0 });
                let function = stacks.intern_named(&function);
                stacks.intern_frame(Frame { function, line, address })
            });
            frames.collect()
        })
    }
}

fn binary_of(module: &Module) -> Arc<Binary> {
    let path = lossless_text(module.path().as_os_str().as_encoded_bytes()).into();
    Arc::new(Binary { path, build_id: module.build_id().map(Into::into) })
}

/// Outermost first, and each with a name.
fn calls_at(module: &Module, address: u64, most_debug_bytes: u64) -> Vec<Call> {
    let mut calls = contained(|| module.debug_info(most_debug_bytes)?.calls(address)).unwrap_or_default();
    let own = calls.pop().unwrap_or_default();
    // A symbol says what namespace its function is in, and DWARF may not.
    let name = module.symbol_name(address).or(own.name).unwrap_or_else(|| stand_in(module, address));
    calls.retain(|call| call.name.is_some());
    calls.push(Call { name: Some(name), ..own });
    calls.reverse();
    calls
}

/// Where the function starts, so that all of its samples have one name.
fn stand_in(module: &Module, address: u64) -> String {
    let file = module.path().file_name().unwrap_or_default().to_string_lossy();
    match module.kind() {
        ModuleKind::Jit | ModuleKind::Unmapped => file.into(),
        ModuleKind::Unreadable => format!("[{file}]"),
        _ if module.is_stub(address) => format!("{file}@plt"),
        _ => format!("{file}+{:#x}", module.unwind_range(address).map_or(address, |function| function.start)),
    }
}

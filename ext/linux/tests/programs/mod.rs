//! Builds `calls.c`, and runs it up to the moment that it reports.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use stackprof_linux::unwind::*;
use stackprof_profile::model::{Frame, Function, StackId, Stacks};

pub fn run(program: &str, arguments: &[&str], folder: &Path) -> String {
    let output = Command::new(program).args(arguments).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{program}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Makes `calls` in a new folder, and returns the folder.
pub fn build(name: &str, flags: &[&str]) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    drop(std::fs::remove_dir_all(&folder));
    std::fs::create_dir_all(&folder).unwrap();
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/calls.c");
    let always = ["-O2", "-g", "-fomit-frame-pointer", "-Wl,--build-id", "-o", "calls", source];
    run("cc", &[&always, flags].concat(), &folder);
    folder
}

pub struct Stopped {
    child: Child,
    pub registers: Registers,
    pub stack: Vec<u8>,
}

impl Stopped {
    pub fn start(program: &Path, arguments: &[&str]) -> Self {
        let mut child =
            Command::new(program).args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (mut output, mut word) = (child.stdout.take().unwrap(), [0; 8]);
        let mut words = std::iter::from_fn(|| output.read_exact(&mut word).ok().map(|()| u64::from_ne_bytes(word)));
        let registers = Registers::from_perf(&mut words).unwrap();
        let mut stack = vec![0; words.next().unwrap() as usize];
        output.read_exact(&mut stack).unwrap();
        Self { child, registers, stack }
    }

    pub fn pid(&self) -> i32 {
        self.child.id() as i32
    }

    pub fn space(&self) -> AddressSpace {
        AddressSpace::of_process(self.pid()).unwrap()
    }

    pub fn unwind(&self, space: &AddressSpace, modules: &mut Modules) -> (Unwound, Vec<Location>) {
        let mut frames = Vec::new();
        (space.unwind(modules, &self.registers, &self.stack, 100, &mut frames), frames)
    }
}

impl Drop for Stopped {
    fn drop(&mut self) {
        self.child.wait().unwrap();
    }
}

/// Those in the program itself, leaf first.
pub fn own_frames(modules: &Modules, locations: &[Location]) -> Vec<(Function, Frame)> {
    let mut stacks = Stacks::default();
    let stack = Namer::default().stack(modules, &mut stacks, StackId::EMPTY, locations, false);
    let frames =
        stacks.walk(stack).map(|id| stacks.frame(id)).map(|it| (stacks.functions()[it.function as usize].clone(), it));
    frames.filter(|(function, _)| function.binary.as_ref().unwrap().path.ends_with("/calls")).collect()
}

pub fn own_names(modules: &Modules, locations: &[Location]) -> Vec<String> {
    own_frames(modules, locations).into_iter().map(|(function, _)| function.name).collect()
}

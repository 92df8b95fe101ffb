//! Frames as pprof's locations and mappings, in each direction. A frame and those inlined in it are one location.

use std::sync::Arc;

use foldhash::HashMap;

use super::fields::corrupt;
use super::messages::{Line, Location, Mapping, Tables};
use super::strings::{StringsIn, StringsOut};
use crate::Interner;
use crate::format::ReadError;
use crate::model::{Address, Binary, Frame, FrameId, Function, Origin, StackId, Stacks};
use crate::task;

/// A location or a function, as a message and then encoded.
const LOCATION_BYTES: usize = 128;

pub struct LocationsOut<'a> {
    stacks: &'a Stacks<Function>,
    /// Locations with inlined frames, leaf first. Their ids follow those of the frames.
    groups: Interner<Vec<FrameId>>,
    has_inlined: bool,
}

impl<'a> LocationsOut<'a> {
    pub fn new(stacks: &'a Stacks<Function>) -> Self {
        Self { stacks, groups: Interner::default(), has_inlined: stacks.frames().iter().any(is_inlined) }
    }

    /// Adds the ids of a stack's locations, leaf first.
    pub fn list(&mut self, stack: StackId, ids: &mut Vec<u64>) {
        let (mut frames, mut group) = (self.stacks.walk(stack).peekable(), Vec::new());
        while let Some(frame) = frames.next() {
            if !(self.has_inlined && is_inlined(&self.stacks.frame(frame))) {
                ids.push(u64::from(frame) + 1);
                continue;
            }
            // A stack that was cut may have lost the frame that this one is inlined in.
            let (place, mut last) = (self.place(frame), frame);
            group.clear();
            group.push(frame);
            while let Some(caller) =
                frames.next_if(|&it| is_inlined(&self.stacks.frame(last)) && self.place(it) == place)
            {
                group.push(caller);
                last = caller;
            }
            let index = self.groups.get_index_of(&group).unwrap_or_else(|| {
                task::claim(LOCATION_BYTES + size_of::<Line>() * 2 * group.len());
                self.groups.insert_full(group.clone()).0
            });
            ids.push((self.stacks.frames().len() + index + 1) as u64);
        }
    }

    fn place(&self, frame: FrameId) -> (Option<&'a Binary>, Option<u64>) {
        let Frame { function, address, .. } = self.stacks.frame(frame);
        (self.stacks.functions()[function as usize].binary.as_deref(), address.map(|address| address.value))
    }

    pub fn into_tables(self, strings: &mut StringsOut) -> (Vec<Mapping>, Vec<Location>) {
        // pprof takes the first mapping for the program's. `None` is Ruby's.
        let functions = self.stacks.functions();
        let has_ruby = functions.iter().all(|it| it.binary.is_none())
            || functions.iter().any(|it| it.binary.is_none() && it.origin() != Origin::Synthetic);
        let native = functions.iter().filter_map(|function| function.binary.as_deref()).map(Some);
        let binaries: Interner<Option<&Binary>> = has_ruby.then_some(None).into_iter().chain(native).collect();

        let location = |id: usize, frames: &[FrameId]| {
            let (binary, address) = self.place(frames[0]);
            let line = |Frame { function, line, .. }| Line {
                function_id: u64::from(function) + 1,
                line: line.unwrap_or(0).into(),
            };
            Location {
                id: id as u64,
                mapping_id: binaries.get_index_of(&binary).map_or(0, |index| index as u64 + 1),
                address: address.unwrap_or(0),
                lines: frames.iter().map(|&frame| line(self.stacks.frame(frame))).collect(),
            }
        };
        let frames = self.stacks.frames();
        task::claim(LOCATION_BYTES * (frames.len() + functions.len()));
        let single = frames.iter().enumerate().filter(|(_, frame)| !is_inlined(frame));
        let single = single.map(|(index, _)| location(index + 1, &[index as FrameId]));
        let grouped = self.groups.iter().zip(frames.len() + 1..).map(|(group, id)| location(id, group));

        // Each says that all is symbolized, so that pprof looks for no binary.
        let mappings = binaries.iter().zip(1..).map(|(binary, id)| Mapping {
            id,
            memory_start: 0,
            memory_limit: if binary.is_some() { Mapping::ALL_MEMORY } else { 0 },
            filename: strings.index(binary.map_or("ruby", |binary| &binary.path)),
            build_id: strings.index(binary.and_then(|binary| binary.build_id.as_deref()).unwrap_or("")),
            has_functions: true,
            has_filenames: true,
            has_line_numbers: true,
            has_inline_frames: binary.is_some(),
        });
        (mappings.collect(), single.chain(grouped).collect())
    }
}

fn is_inlined(frame: &Frame) -> bool {
    frame.address.is_some_and(|address| address.is_inlined)
}

/// Each location's frames, leaf first.
pub type LocationsIn = HashMap<u64, Vec<FrameId>>;

pub fn read(tables: &Tables, strings: &StringsIn, stacks: &mut Stacks<Function>) -> Result<LocationsIn, ReadError> {
    let text = |index| strings.get(index).map(|text| Some(text).filter(|text| !text.is_empty()).map(String::from));
    // Other tools give a process's addresses, which mean nothing once it has ended.
    let is_ours = |it: &&Mapping| (it.memory_start, it.memory_limit) == (0, Mapping::ALL_MEMORY) && it.filename != 0;
    let mappings: HashMap<u64, &Mapping> = tables.mappings.iter().filter(is_ours).map(|it| (it.id, it)).collect();
    let mut mapping_of_function = HashMap::default();
    for location in tables.locations.iter().filter(|location| mappings.contains_key(&location.mapping_id)) {
        mapping_of_function.extend(location.lines.iter().map(|line| (line.function_id, location.mapping_id)));
    }

    let (mut functions, mut binaries) = (HashMap::default(), Interner::<Arc<Binary>>::default());
    for function in &tables.functions {
        let mut binary = None;
        if let Some(mapping) = mapping_of_function.get(&function.id).and_then(|id| mappings.get(id)) {
            let read = Binary { path: strings.get(mapping.filename)?.into(), build_id: text(mapping.build_id)? };
            let bytes = 2 * size_of::<Binary>() + read.path.len() + read.build_id.as_ref().map_or(0, String::len);
            let (index, is_new) = binaries.insert_full(read.into());
            task::claim(if is_new { bytes } else { 0 });
            binary = binaries.get_index(index).cloned();
        }
        let name = strings.get(if function.name == 0 { function.system_name } else { function.name })?.into();
        let named = Function { name, file: text(function.filename)?, line: known_line(function.start_line), binary };
        functions.insert(function.id, stacks.intern_named(&named));
    }

    let mut locations = LocationsIn::default();
    for location in &tables.locations {
        task::step(1 + location.lines.len());
        let mut frames = Vec::with_capacity(location.lines.len().max(1));
        for (line, depth) in location.lines.iter().zip((0..location.lines.len()).rev()) {
            let id = line.function_id;
            let function = *functions.get(&id).ok_or_else(|| corrupt(format!("function {id} is missing")))?;
            let has_address = location.address != 0 && mapping_of_function.get(&id) == Some(&location.mapping_id);
            let address = has_address.then_some(Address { value: location.address, is_inlined: depth > 0 });
            frames.push(stacks.intern_frame(Frame { function, line: known_line(line.line), address }));
        }
        if frames.is_empty() {
            let function = stacks.intern_named(&Function::synthetic(&format!("{:#x}", location.address)));
            frames.push(stacks.intern_frame(Frame::new(function, None)));
        }
        locations.insert(location.id, frames);
    }
    Ok(locations)
}

/// pprof writes 0 for a line that is not known.
fn known_line(line: i64) -> Option<u32> {
    u32::try_from(line).ok().filter(|&line| line > 0)
}

//! Labels as the Ruby hashes that fibers hold, until someone with the GVL reads them.
//!
//! An app may make a new hash for each request. Pinned until the next naming, they would all grow old, and bring on major
//! collections. So a collection reads those that can no longer change, and lets them go.
//!
//! A request's samples are taken before its endpoint is known. So they carry its number, and the request leaves the
//! name here, under that number.

use std::borrow::Cow;
use std::sync::Arc;

use foldhash::HashMap;
use magnus::r_hash::ForEach;
use magnus::{RHash, RString, Ruby};
use stackprof_profile::model::{LabelSet, LabelSetId};
use stackprof_profile::recorder::{CLASS_LABEL, ENDPOINT_LABEL};

use super::frame_names;
use crate::sampler::capture::Labels;
use crate::vm::gc::Collector;
use crate::vm::{self, Object};

const INTERNAL_CLASS: &str = "(internal)";

/// A fiber's labels, and for an allocation the object's class.
type Key = (Labels, Option<Object>);

#[derive(Clone)]
pub struct Entry {
    /// The Ruby Hash in here is `NONE` once that has been let go.
    raw: Labels,
    class: Option<Object>,
    /// Whole only once it is named.
    labels: LabelSet,
}

impl Entry {
    fn objects(&self) -> impl Iterator<Item = Object> {
        [Some(self.raw.hash), self.class].into_iter().flatten().filter(|&object| object != Object::NONE)
    }

    /// May collect garbage, so the sampler's lock must not be held.
    pub fn name(self, ruby: &Ruby) -> LabelSet {
        let mut labels = RHash::from_value(self.raw.hash.value(ruby)).map_or(self.labels, |hash| label_set(ruby, hash));
        if let Some(class) = self.class {
            let name = vm::objects::class_name(ruby, class).map(|name| frame_names::without_addresses(&name));
            labels.push((CLASS_LABEL.into(), name.unwrap_or_else(|| INTERNAL_CLASS.into())));
        }
        labels.sort();
        labels
    }
}

#[derive(Default)]
pub struct RawLabels {
    /// Entry `n` is label set `n + 1`.
    entries: Vec<Entry>,
    ids: HashMap<Key, LabelSetId>,
    last: Option<(Key, LabelSetId)>,
    /// How many of the first entries have their names, and how many minor collections need not be shown.
    named: usize,
    old: usize,
    /// How many of the first entries a collection has measured, and the length of their text.
    measured: usize,
    text_bytes: usize,
    /// By request number.
    endpoints: HashMap<u64, Arc<str>>,
}

impl RawLabels {
    #[inline]
    pub fn intern(&mut self, labels: Labels, class: Option<Object>) -> LabelSetId {
        match self.last {
            Some((key, id)) if key == (labels, class) => id,
            _ if (labels, class) == (Labels::NONE, None) => LabelSetId::EMPTY,
            _ => self.look_up((labels, class)),
        }
    }

    fn look_up(&mut self, key @ (raw, class): Key) -> LabelSetId {
        let id = *self.ids.entry(key).or_insert_with(|| {
            self.entries.push(Entry { raw, class, labels: LabelSet::new() });
            LabelSetId(self.entries.len() as u32)
        });
        self.last = Some((key, id));
        id
    }

    pub fn len(&self) -> usize {
        self.entries.len().max(self.endpoints.len())
    }

    /// As of the last collection. Making long labels brings one on.
    pub fn text_bytes(&self) -> usize {
        self.text_bytes
    }

    pub fn measure(&mut self, collector: &Collector) {
        let unmeasured = &self.entries[std::mem::replace(&mut self.measured, self.entries.len())..];
        self.text_bytes += unmeasured.iter().map(|entry| collector.text_bytes(entry.raw.hash)).sum::<usize>();
    }

    /// Must not run while another thread is naming entries, because that thread holds their Hashes.
    pub fn let_go_of_young(&mut self, collector: &Collector) {
        for (index, entry) in self.entries.iter_mut().enumerate().skip(self.old) {
            let Some(labels) =
                (!collector.is_old(entry.raw.hash)).then(|| collector.frozen_pairs(entry.raw.hash)).flatten()
            else {
                continue;
            };
            let hash = std::mem::replace(&mut entry.raw.hash, Object::NONE);
            self.ids.remove(&(Labels { hash, ..entry.raw }, entry.class));
            if index >= self.named {
                entry.labels = labels;
            }
        }
        self.last = None;
    }

    /// Hashes that prove old are left to `pin_old` from the next collection on.
    pub fn pin_young(&mut self, collector: &Collector) {
        let young = &self.entries[self.old..];
        young.iter().flat_map(Entry::objects).for_each(|object| collector.pin(object));
        self.old += young.iter().take_while(|entry| entry.objects().all(|object| collector.is_old(object))).count();
    }

    pub fn pin_old(&self, collector: &Collector) {
        self.entries[..self.old].iter().flat_map(Entry::objects).for_each(|object| collector.pin(object));
    }

    /// Classes that were sampled after `pin_young` in the same collection may have moved.
    pub fn follow_moves(&mut self, collector: &Collector) {
        let moved = |class: Option<Object>| class.map(|class| collector.new_address(class));
        self.entries.iter_mut().for_each(|entry| entry.class = moved(entry.class));
        self.ids = self.ids.drain().map(|((labels, class), id)| ((labels, moved(class)), id)).collect();
        self.last = None;
    }

    /// With how many were named before them.
    pub fn unnamed(&self) -> (usize, Vec<Entry>) {
        (self.named, self.entries[self.named..].to_vec())
    }

    /// Ignores names that another thread has given in the meantime.
    pub fn add_names(&mut self, (named_before, names): (usize, Vec<LabelSet>)) {
        if named_before == self.named {
            self.named += names.len();
            self.entries[named_before..].iter_mut().zip(names).for_each(|(entry, labels)| entry.labels = labels);
        }
    }

    pub fn name_request(&mut self, request: u64, endpoint: &Arc<str>) {
        self.endpoints.insert(request, Arc::clone(endpoint));
    }

    /// For a request that counts toward no endpoint.
    pub fn forget_request(&mut self, request: u64) {
        self.endpoints.remove(&request);
    }

    fn entry(&self, id: LabelSetId) -> Option<&Entry> {
        self.entries.get(id.0.checked_sub(1)? as usize)
    }

    fn endpoint_of(&self, entry: &Entry) -> Option<&str> {
        self.endpoints.get(&entry.raw.request).map(|name| &**name)
    }

    /// The endpoint whose clocks were running.
    pub fn timed_endpoint(&self, id: LabelSetId) -> Option<&str> {
        self.endpoint_of(self.entry(id).filter(|entry| entry.raw.is_timed)?)
    }

    /// An `endpoint` that the program has set inside a request stands.
    pub fn get(&self, id: LabelSetId) -> Cow<'_, [(String, String)]> {
        let Some(entry) = self.entry(id) else { return Cow::Borrowed(&[]) };
        let mut labels = Cow::Borrowed(&entry.labels[..]);
        let place = labels.binary_search_by(|(name, _)| name.as_str().cmp(ENDPOINT_LABEL));
        if let (Err(index), Some(endpoint)) = (place, self.endpoint_of(entry)) {
            labels.to_mut().insert(index, (ENDPOINT_LABEL.into(), endpoint.into()));
        }
        labels
    }
}

/// The Ruby side has made Strings of the keys and values; anything else ends the set.
pub fn label_set(ruby: &Ruby, hash: RHash) -> LabelSet {
    let mut labels = LabelSet::new();
    drop(hash.foreach(|name: magnus::Value, value: magnus::Value| {
        let Some((name, value)) = RString::from_value(name).zip(RString::from_value(value)) else {
            return Ok(ForEach::Stop);
        };
        labels.push((vm::from_ruby_text(ruby, name), vm::from_ruby_text(ruby, value)));
        Ok(ForEach::Continue)
    }));
    labels.sort();
    labels
}

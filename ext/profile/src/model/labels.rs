//! What a sample says besides its stack: the thread's state and the user's labels.

use crate::Interner;
use crate::task;

pub const THREAD_ID_LABEL: &str = "thread_id";
pub const THREAD_NAME_LABEL: &str = "thread_name";
pub const STATE_LABEL: &str = "state";
/// pprof's mark on the samples that a difference subtracts.
pub const BASELINE_LABEL: &str = "pprof::base";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum State {
    /// On a CPU with the GVL.
    Running,
    /// On a CPU without the GVL.
    Native,
    Gc,
    GvlWait,
    Blocked,
}

impl State {
    pub const ALL: [Self; 5] = [Self::Running, Self::Native, Self::Gc, Self::GvlWait, Self::Blocked];

    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Native => "native",
            Self::Gc => "gc",
            Self::GvlWait => "gvl_wait",
            Self::Blocked => "blocked",
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|state| state.name() == name)
    }

    pub fn is_on_cpu(self) -> bool {
        matches!(self, Self::Running | Self::Native | Self::Gc)
    }
}

pub type LabelSet = Vec<(String, String)>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct LabelSetId(pub u32);

impl LabelSetId {
    pub const EMPTY: Self = Self(0);
}

#[derive(Clone, Debug, Default)]
pub struct LabelSets {
    /// Set `n` has id `n + 1`.
    sets: Interner<LabelSet>,
    heap_bytes: usize,
}

impl LabelSets {
    pub fn find(&self, labels: &[(String, String)]) -> Option<LabelSetId> {
        if labels.is_empty() {
            return Some(LabelSetId::EMPTY);
        }
        self.sets.get_index_of(labels).map(|index| LabelSetId(index as u32 + 1))
    }

    pub fn intern(&mut self, labels: &[(String, String)]) -> LabelSetId {
        self.find(labels).unwrap_or_else(|| {
            let text: usize = labels.iter().map(|(name, value)| name.len() + value.len()).sum();
            let bytes = 2 * size_of::<LabelSet>() + size_of_val(labels) + text;
            task::claim(bytes + 2 * task::BLOCK_BYTES * labels.len());
            self.heap_bytes += bytes;
            self.sets.insert(labels.to_vec());
            LabelSetId(self.sets.len() as u32)
        })
    }

    pub fn get(&self, id: LabelSetId) -> &[(String, String)] {
        id.0.checked_sub(1).map_or(&[], |index| &self.sets[index as usize])
    }

    /// By id, from the empty set on.
    pub fn iter(&self) -> impl Iterator<Item = &[(String, String)]> {
        std::iter::once(&[][..]).chain(self.sets.iter().map(Vec::as_slice))
    }

    /// By id, whether the set marks a sample as the baseline's.
    pub fn baseline_marks(&self) -> impl Iterator<Item = bool> {
        self.iter().map(|labels| labels.iter().any(|(name, _)| name == BASELINE_LABEL))
    }

    pub fn contains(&self, id: LabelSetId) -> bool {
        id.0 as usize <= self.sets.len()
    }

    pub fn heap_bytes(&self) -> usize {
        self.heap_bytes
    }
}

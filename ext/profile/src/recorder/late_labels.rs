//! Labels that are known only after the samples were taken.

use foldhash::HashMap;

use crate::model::{LabelSet, Profile};

/// Gives every sample these labels, in place of any of the same names.
pub fn label_all(profile: &mut Profile, labels: &LabelSet) {
    let mut merged = HashMap::default();
    for key in profile.samples.keys_mut() {
        key.labels = *merged.entry(key.labels).or_insert_with(|| {
            let kept = profile.label_sets.get(key.labels).iter().filter(|own| labels.iter().all(|new| new.0 != own.0));
            let mut set: LabelSet = kept.chain(labels).cloned().collect();
            set.sort();
            profile.label_sets.intern(&set)
        });
    }
}

//! How much of a process's memory a heap profile explains.

use crate::model::{Metric, ProcessMemory, Profile};
use crate::recorder::INUSE_SPACE;
use crate::wording::amount;

fn bytes(value: i128) -> String {
    amount(&Metric::new(INUSE_SPACE, Metric::BYTES), value)
}

/// RSS, the heap, and the part of it that has stacks.
fn figures(profile: &Profile) -> Option<(Option<i128>, i128, i128)> {
    let ProcessMemory { rss, heap } = profile.stats.process_memory?;
    Some((rss.map(i128::from), heap.into(), profile.total(profile.metric_index(INUSE_SPACE)?)))
}

pub fn memory_in_words(profile: &Profile) -> Option<String> {
    let (rss, heap, explained) = figures(profile)?;
    let outside = rss.filter(|&rss| rss > heap).map(|rss| {
        format!(", and {} outside Ruby's objects, such as C libraries' memory and free space", bytes(rss - heap))
    });
    Some(format!(
        "{}Ruby's objects take {}, and this profile has stacks for {} of that. Unexplained: {} of objects from before \
         the recording or after the last collection{}.",
        rss.map_or(String::new(), |rss| format!("RSS is {}. ", bytes(rss))),
        bytes(heap),
        bytes(explained),
        bytes((heap - explained).max(0)),
        outside.unwrap_or_default()
    ))
}

pub fn memory_change_in_words(before: &Profile, after: &Profile) -> Option<String> {
    let (before, after) = (figures(before)?, figures(after)?);
    let change = |before, after| format!("from {} to {}", bytes(before), bytes(after));
    let signed = |value: i128| format!("{}{}", if value > 0 { "+" } else { "" }, bytes(value));
    let objects = format!("Ruby's objects went {}", change(before.1, after.1));
    let (rss, growth) = match before.0.zip(after.0) {
        Some((before, after)) => (format!(", and RSS {}", change(before, after)), after - before),
        None => (String::new(), after.1 - before.1),
    };
    let explained = after.2 - before.2;
    Some(format!(
        "{objects}{rss}. These stacks explain {}; {} is unexplained.",
        signed(explained),
        signed(growth - explained)
    ))
}

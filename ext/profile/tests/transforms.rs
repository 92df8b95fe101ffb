//! What must hold of any profile that is filtered, merged, compared, ranked or laid out in time.

#![cfg(test)]

mod profiles;

use profiles::*;
use proptest::prelude::*;
use stackprof_profile::format::tef;
use stackprof_profile::model::Profile;
use stackprof_profile::transform::{Filter, diff, filter, lanes, merge, top};

fn on_threads(profile: &Profile, threads: &[u32]) -> Profile {
    filter(profile, &Filter { threads: Some(threads.iter().copied().collect()), ..Filter::default() })
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn parts_merge_into_the_whole(profile in profiles()) {
        let whole = merge(&on_threads(&profile, &[0]), &[&on_threads(&profile, &[1, 2])]).unwrap();
        whole.validate().unwrap();
        prop_assert_eq!((whole.total(0), whole.spans.len()), (profile.total(0), profile.spans.len()));
        prop_assert!(top(&diff(&whole, &profile).unwrap(), 0, 1).is_empty());
    }

    #[test]
    fn a_difference_keeps_both_sides(new in profiles(), old in profiles()) {
        let change = diff(&new, &old).unwrap();
        change.validate().unwrap();
        let sides = change.sides(0, |_| true);
        prop_assert_eq!((change.is_difference(), sides.before, sides.after), (true, old.total(0), new.total(0)));
        check_every_writer(&change);
    }

    #[test]
    fn a_total_counts_each_sample_once(profile in profiles()) {
        let stacks = &profile.stacks;
        for row in top(&profile, 1, usize::MAX) {
            let is_row = |frame| stacks.functions()[stacks.frame(frame).function as usize] == *row.function;
            let holding = profile.samples.iter().filter(|sample| stacks.walk(sample.key.stack).any(is_row));
            prop_assert_eq!(row.total_value, holding.map(|sample| i128::from(sample.values[1])).sum::<i128>());
        }
    }

    #[test]
    fn slices_never_overlap(profile in profiles()) {
        for lane in lanes(&profile) {
            prop_assert!(lane.slices.iter().flat_map(|slice| [slice.start_ns, slice.end_ns]).is_sorted());
        }
        check_every_writer(&profile);
    }

    /// Perfetto drops an event that is neither inside nor clear of an earlier one.
    #[test]
    fn trace_events_nest_on_each_track(profile in profiles()) {
        let events: Vec<serde_json::Value> = serde_json::from_str(&tef::write(&profile, 0)).unwrap();
        let ns = |value: &serde_json::Value| (value.as_f64().unwrap() * 1000.0).round() as i64;
        let intervals: Vec<_> = (events.iter().filter(|event| event["ph"] == "X"))
            .map(|event| (&event["tid"], ns(&event["ts"]), ns(&event["ts"]) + ns(&event["dur"])))
            .collect();
        for (index, &(track, start, end)) in intervals.iter().enumerate() {
            for &(_, outer_start, outer_end) in intervals[..index].iter().filter(|earlier| earlier.0 == track) {
                prop_assert!(outer_start <= start && (end <= outer_end || outer_end <= start));
            }
        }
    }
}

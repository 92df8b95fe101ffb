//! What one request of each endpoint costs in two profiles, whether that has really changed, and on which lines.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::scale::endpoint_in;
use crate::model::{Frame, Function, Metric, Profile, Requests};
use crate::reading::readings;
use crate::{OrderedMap, task};

/// Fewer do not show how much an endpoint's requests vary.
pub const FEWEST_REQUESTS: u64 = 20;
/// The chance that noise alone puts some endpoint of a comparison outside its range.
const FALSE_ALARMS: f64 = 0.05;
const MOST_LINES: usize = 3;
/// Of its endpoint's growth.
const LEAST_SHARE_OF_A_LINE: f64 = 0.1;

#[derive(Debug)]
pub struct EndpointChange<'a> {
    pub name: &'a str,
    /// Each pair is before and after.
    pub requests: [u64; 2],
    /// The metric, for one request.
    pub each: [Option<f64>; 2],
    /// The least and the most that it has grown, where 1 is a doubling. `None` if there is too little data.
    pub range: Option<[f64; 2]>,
    /// If it has grown: the app's lines that did, greatest first.
    pub lines: Vec<LineChange<'a>>,
}

/// A deploy moves lines, so the figures are those of the line's method, with the libraries that it calls.
#[derive(Debug)]
pub struct LineChange<'a> {
    pub function: &'a Function,
    pub line: Option<u32>,
    pub each: [f64; 2],
}

impl EndpointChange<'_> {
    pub fn growth(&self) -> Option<f64> {
        self.each[0].zip(self.each[1]).filter(|&(before, _)| before > 0.0).map(|(before, after)| after / before - 1.0)
    }

    pub fn has_grown(&self) -> bool {
        self.range.is_some_and(|[least, _]| least > 0.0)
    }

    pub fn has_shrunk(&self) -> bool {
        self.range.is_some_and(|[_, most]| most < 0.0)
    }

    /// What the change adds to all of the newer requests.
    fn stake(&self) -> f64 {
        self.each[0].zip(self.each[1]).map_or(0.0, |(before, after)| (after - before) * self.requests[1] as f64)
    }
}

/// One endpoint in one profile.
#[derive(Default)]
struct Usage {
    total: f64,
    samples: f64,
    by_line: OrderedMap<Frame, f64>,
}

/// With its value for one request.
type Line<'a> = (&'a Function, Option<u32>, f64);

struct Side<'a> {
    profile: &'a Profile,
    metric: &'a Metric,
    usages: HashMap<&'a str, Usage>,
}

impl<'a> Side<'a> {
    fn of(profile: &'a Profile, metric: &str) -> Option<Self> {
        let (column, samples) = (profile.metric_index(metric)?, profile.metric_index(Metric::SAMPLES)?);
        let endpoints: Vec<_> = profile.label_sets.iter().map(endpoint_in).collect();
        let (readings, mut usages) = (readings(profile, Function::origin), HashMap::<_, Usage>::default());
        for sample in profile.samples.iter() {
            let Some(endpoint) = endpoints[sample.key.labels.0 as usize] else { continue };
            let (usage, value) = (usages.entry(endpoint).or_default(), sample.values[column] as f64);
            usage.total += value;
            usage.samples += if value == 0.0 { 0.0 } else { sample.values[samples].max(1) as f64 };
            if let Some(line) = readings[sample.key.stack.0 as usize].line {
                task::claim(2 * size_of::<(Frame, f64)>());
                *usage.by_line.entry(profile.stacks.frame(line)).or_default() += value;
            }
        }
        Some(Self { profile, metric: &profile.metrics[column], usages })
    }

    fn requests(&self, endpoint: &str) -> Option<&'a Requests> {
        self.profile.stats.requests.as_ref()?.get(endpoint).filter(|requests| requests.count > 0)
    }

    fn each(&self, endpoint: &str) -> Option<f64> {
        Some(self.usages.get(endpoint).map_or(0.0, |usage| usage.total) / self.requests(endpoint)?.count as f64)
    }

    /// Of `each`, over its square. An endpoint's whole time is from clocks; any part of it is only as good as its samples.
    fn relative_variance(&self, endpoint: &str) -> Option<f64> {
        let requests = self.requests(endpoint).filter(|requests| requests.count >= FEWEST_REQUESTS)?;
        let usage = self.usages.get(endpoint).filter(|usage| usage.total > 0.0)?;
        let is_wall = self.metric.name == Metric::WALL;
        let is_time = is_wall || self.metric.name == Metric::CPU;
        let from_clocks = if is_time { (usage.total / requests.total_ns(is_wall)).min(1.0) } else { 0.0 };
        Some(requests.relative_variance(is_wall) + (1.0 - from_clocks) / usage.samples)
    }

    /// For one request: by method, then by line.
    fn methods(&self, endpoint: &str) -> OrderedMap<(&'a str, Option<&'a str>), Vec<Line<'a>>> {
        let (count, mut methods) =
            (self.requests(endpoint).map_or(1, |it| it.count), OrderedMap::<_, Vec<_>>::default());
        for (frame, value) in self.usages.get(endpoint).into_iter().flat_map(|usage| &usage.by_line) {
            let function = &self.profile.stacks.functions()[frame.function as usize];
            // Each release has a folder of its own, and a template's method a new name in each process.
            let file_name = function.file.as_deref().and_then(|file| file.rsplit('/').next());
            let key = (function.caption(), file_name);
            methods.entry(key).or_default().push((function, frame.line, value / count as f64));
        }
        methods
    }
}

/// Endpoints that have surely grown come first. Empty unless both profiles have the metric.
pub fn endpoint_changes<'a>(before: &'a Profile, after: &'a Profile, metric: &str) -> Vec<EndpointChange<'a>> {
    let [Some(before), Some(after)] = [before, after].map(|profile| Side::of(profile, metric)) else { return vec![] };
    let sides = [&before, &after];
    let counted = sides.iter().flat_map(|side| side.profile.stats.requests.iter().flatten());
    let names: BTreeSet<&str> = counted.map(|(name, _)| name.as_str()).collect();
    let variance = |name: &str| Some(before.relative_variance(name)? + after.relative_variance(name)?);
    // Each endpoint is another chance of a false alarm. The normal tails beyond ±z hold less than exp(-z² / 2).
    let judged = names.iter().filter(|name| variance(name).is_some()).count();
    let deviations = (2.0 * (judged as f64 / FALSE_ALARMS).ln()).sqrt();

    let change_of = |name| {
        let (requests, each) =
            (sides.map(|it| it.requests(name).map_or(0, |it| it.count)), sides.map(|it| it.each(name)));
        let mut change = EndpointChange { name, requests, each, range: None, lines: Vec::new() };
        change.range = change.growth().zip(variance(name)).and_then(|(growth, variance)| {
            let range = [-1.0, 1.0].map(|sign| (1.0 + growth) * (sign * deviations * variance.sqrt()).exp() - 1.0);
            range[1].is_finite().then_some(range)
        });
        if change.has_grown() {
            change.lines = grown_lines(sides, name, change.stake() / requests[1] as f64);
        }
        change
    };
    let mut changes: Vec<_> = names.iter().copied().map(change_of).collect();
    let rank = |change: &EndpointChange<'_>| (!change.has_grown(), !change.has_shrunk(), change.range.is_none());
    changes.sort_by(|a, b| rank(a).cmp(&rank(b)).then(b.stake().abs().total_cmp(&a.stake().abs())));
    changes
}

fn grown_lines<'a>(sides: [&Side<'a>; 2], endpoint: &str, growth: f64) -> Vec<LineChange<'a>> {
    let [before, after] = sides.map(|side| side.methods(endpoint));
    let changes = after.iter().filter_map(|(method, lines)| {
        let earlier = before.get(method).map_or(&[][..], Vec::as_slice);
        let each = [earlier, lines].map(|lines| lines.iter().fold(0.0, |sum, line| sum + line.2));
        // The line whose own change is most like its method's. A line is known by its distance from the `def`.
        let offset =
            |function: &Function, line: Option<u32>| line.map(|it| it.wrapping_sub(function.line.unwrap_or(0)));
        let misfit = |&(function, line, value): &Line<'_>| {
            let was: f64 =
                earlier.iter().filter(|it| offset(it.0, it.1) == offset(function, line)).map(|it| it.2).sum();
            (value - was - (each[1] - each[0])).abs()
        };
        let &(function, line, _) = lines.iter().min_by(|a, b| misfit(a).total_cmp(&misfit(b)))?;
        (each[1] - each[0] >= LEAST_SHARE_OF_A_LINE * growth).then_some(LineChange { function, line, each })
    });
    let mut changes: Vec<_> = changes.collect();
    changes.sort_by(|a, b| (b.each[1] - b.each[0]).total_cmp(&(a.each[1] - a.each[0])));
    changes.truncate(MOST_LINES);
    changes
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Sample, SampleKey, Samples, StackId, Thread};
    use crate::transform::merge;

    /// Ten endpoints with long tails, in windows that each have a speed of their own. The first does `work` times as much.
    fn release(random: &mut fastrand::Rng, windows: usize, traffic: usize, work: f64) -> Profile {
        let mut window = || {
            let metrics =
                vec![Metric::new(Metric::SAMPLES, Metric::COUNT), Metric::new(Metric::CPU, Metric::NANOSECONDS)];
            let threads = vec![Thread::default()];
            let mut profile = Profile { metrics, threads, samples: Samples::new(2), ..Profile::default() };
            let speed = 0.85 + 0.3 * random.f64();
            for endpoint in 0..10 {
                let (mut requests, mean) = (Requests::default(), speed * if endpoint == 0 { 1e6 * work } else { 1e6 });
                (0..traffic).for_each(|_| requests.count_one([(mean * (0.5 - (1.0 - random.f64()).ln())) as u64, 0]));
                let labels = profile.label_sets.intern(&[("endpoint".into(), endpoint.to_string())]);
                let key = SampleKey { stack: StackId::EMPTY, thread: 0, labels, state: None };
                profile.samples.push(Sample { key, time_ns: None, values: &[9, requests.total_ns(false) as i64] });
                profile.stats.requests.get_or_insert_default().insert(endpoint.to_string(), requests);
            }
            profile
        };
        let all: Vec<Profile> = (0..windows).map(|_| window()).collect();
        merge(&all[0], &all[1..].iter().collect::<Vec<_>>()).unwrap()
    }

    #[test]
    fn the_same_code_under_other_traffic_raises_at_most_one_false_alarm_in_20() {
        let mut random = fastrand::Rng::with_seed(1);
        for (windows, traffic) in [(2, 12), (4, 100), (20, 30)] {
            let is_alarm = |_: &u32| {
                let [before, after] = [3 * traffic, traffic].map(|traffic| release(&mut random, windows, traffic, 1.0));
                endpoint_changes(&before, &after, Metric::CPU).iter().any(EndpointChange::has_grown)
            };
            assert!((0..200).filter(is_alarm).count() <= 10, "{windows} windows");
        }
    }

    #[test]
    fn a_doubling_under_less_traffic_comes_first_and_too_few_requests_get_no_range() {
        let mut random = fastrand::Rng::with_seed(2);
        let [before, after, brief] =
            [(8, 50, 1.0), (8, 20, 2.0), (1, 19, 9.0)].map(|it| release(&mut random, it.0, it.1, it.2));
        let changes = endpoint_changes(&before, &after, Metric::CPU);
        let [least, most] = changes[0].range.unwrap();
        assert!(changes[0].name == "0" && (0.1..1.0).contains(&least) && most > 1.0, "{:?}", changes[0]);
        assert!(!changes[1].has_grown());
        assert!(endpoint_changes(&before, &brief, Metric::CPU).iter().all(|change| change.range.is_none()));
    }
}

//! Scales each thread's samples so that they add up to its clocks. A part of a thread (see `parts`) is scaled alike.
//!
//! Samples say where time went; only the clocks say how much there was. A thread's wall time is split in this order:
//!
//! 1. its CPU time, shared by the on-CPU samples in proportion to their estimates;
//! 2. the waits whose length was measured, scaled to their exact sums if the source has those;
//! 3. the waits that were only seen by polling. Where that is all waits, they fill what preemption does not explain;
//! 4. the rest, which is time without a CPU, and stretches the wall time of the on-CPU samples. Where waits are
//!    measured, they already hold native code's part of it.
//!
//! An estimate is stretched only so far. Time past that goes to `(unsampled)`, not to stacks that did not earn it.

use super::parts::Account;
use super::{Settings, ThreadUsage, Weight};
use crate::model::{Function, Profile, Sample, SampleKey, State};

const MAX_STRETCH: u64 = 2;
/// Kernel ticks can be this far apart, whatever the frequency.
const LONGEST_TICK_NS: u64 = 10_000_000;
const WAITS: [State; 2] = [State::Blocked, State::GvlWait];

/// Hands out `amount` in proportion to weights that add up to `weights`, losing nothing to rounding.
#[derive(Clone, Copy, Default)]
struct Share {
    amount: u64,
    weights: u64,
    remainder: u64,
}

impl Share {
    fn new(amount: u64, weights: u64) -> Self {
        Self { amount, weights, remainder: 0 }
    }

    fn take(&mut self, weight: i64) -> i64 {
        if weight <= 0 {
            return 0;
        }
        let owed = u128::from(self.amount) * weight as u128 + u128::from(self.remainder);
        self.remainder = (owed % u128::from(self.weights)) as u64;
        (owed / u128::from(self.weights)) as i64
    }
}

#[derive(Clone, Copy, Default)]
struct Sums {
    on_cpu: u64,
    /// Of `on_cpu`.
    native: u64,
    measured_waits: [u64; WAITS.len()],
    polled_waits: u64,
}

struct Plan {
    cpu: Share,
    no_cpu: Share,
    stretches_native: bool,
    measured_waits: [Share; WAITS.len()],
    polled_waits: Share,
    unsampled_cpu: u64,
    unsampled_waits: [u64; WAITS.len()],
}

impl Plan {
    fn new(sums: Sums, usage: &ThreadUsage, settings: &Settings) -> Self {
        let period_ns = settings.frequency_hz.map_or(0, |hz| (1e9 / hz) as u64);
        let credible = if sums.on_cpu == 0 { 0 } else { MAX_STRETCH * (sums.on_cpu + period_ns.max(LONGEST_TICK_NS)) };
        let cpu = usage.cpu_ns.min(credible);

        let off_cpu = usage.wall_ns.saturating_sub(usage.cpu_ns);
        let claimed = usage.counted_waits_ns.unwrap_or(sums.measured_waits);
        let all_claimed = claimed.iter().sum::<u64>();
        let mut granted = Share::new(all_claimed.min(off_cpu), all_claimed);
        let measured = claimed.map(|ns| granted.take(ns as i64) as u64);
        let unsampled = |wait: usize| if sums.measured_waits[wait] == 0 { measured[wait] } else { 0 };
        let unmeasured = off_cpu - granted.amount;
        let at_least = if settings.waits_are_measured { 0 } else { unmeasured.saturating_sub(usage.preempted_ns) };
        let polled_waits = sums.polled_waits.clamp(at_least, unmeasured).min(MAX_STRETCH * sums.polled_waits);
        let rest = unmeasured - polled_waits;
        let no_cpu = if sums.on_cpu == 0 { 0 } else { rest - at_least.saturating_sub(polled_waits) };
        let stretches_native = !settings.waits_are_measured || sums.native == sums.on_cpu;
        Self {
            cpu: Share::new(cpu, sums.on_cpu),
            no_cpu: Share::new(no_cpu, if stretches_native { sums.on_cpu } else { sums.on_cpu - sums.native }),
            stretches_native,
            measured_waits: [0, 1].map(|wait| Share::new(measured[wait], sums.measured_waits[wait])),
            polled_waits: Share::new(polled_waits, sums.polled_waits),
            unsampled_cpu: usage.cpu_ns - cpu,
            unsampled_waits: [unsampled(0) + rest - no_cpu, unsampled(1)],
        }
    }
}

/// Rewrites each sample's `Weight` as samples, CPU time and wall time.
pub(super) fn reconcile(profile: &mut Profile, accounts: &[Account], account_of_sample: &[u32], settings: &Settings) {
    let usages = || accounts.iter().map(|account| &account.usage);
    let on_cpu = |key: SampleKey| key.state.is_some_and(State::is_on_cpu);
    let is_native = |key: SampleKey| key.state == Some(State::Native);
    let wait = |key: SampleKey| usize::from(key.state == Some(WAITS[1]));
    let mut sums = vec![Sums::default(); accounts.len()];
    let mut on_cpu_samples = 0;
    for (sample, &account) in profile.samples.iter().zip(account_of_sample) {
        let (sums, weight) = (&mut sums[account as usize], Weight::from_columns(sample.values));
        if on_cpu(sample.key) {
            sums.on_cpu += weight.estimated_ns as u64;
            sums.native += if is_native(sample.key) { weight.estimated_ns as u64 } else { 0 };
            on_cpu_samples += weight.samples;
        } else {
            sums.polled_waits += weight.estimated_ns as u64;
            sums.measured_waits[wait(sample.key)] += weight.measured_ns as u64;
        }
    }

    let mut plans: Vec<Plan> =
        sums.iter().zip(usages()).map(|(&sums, usage)| Plan::new(sums, usage, settings)).collect();
    for (index, &account) in account_of_sample.iter().enumerate() {
        let key = profile.samples.keys_mut()[index];
        let (plan, values) = (&mut plans[account as usize], profile.samples.values_mut(index));
        let Weight { samples, estimated_ns, measured_ns } = Weight::from_columns(values);
        values.copy_from_slice(&if on_cpu(key) {
            let cpu = plan.cpu.take(estimated_ns);
            let is_stretched = plan.stretches_native || !is_native(key);
            [samples, cpu, cpu + if is_stretched { plan.no_cpu.take(estimated_ns) } else { 0 }]
        } else {
            [samples, 0, plan.measured_waits[wait(key)].take(measured_ns) + plan.polled_waits.take(estimated_ns)]
        });
    }

    for (plan, account) in plans.iter().zip(accounts) {
        // A row with CPU time but no wall time stands for threads that the source cannot see, nor their waits.
        let state = if account.usage.wall_ns == 0 { State::Native } else { State::Running };
        add_unsampled(profile, account, state, plan.unsampled_cpu, plan.unsampled_cpu);
        for (state, wall_ns) in WAITS.into_iter().zip(plan.unsampled_waits) {
            add_unsampled(profile, account, state, 0, wall_ns);
        }
    }

    let cpu_ns: u64 = usages().filter(|usage| usage.wall_ns > 0).map(|usage| usage.cpu_ns).sum();
    profile.stats.reached_hz = (on_cpu_samples > 0 && cpu_ns > 0).then(|| on_cpu_samples as f64 * 1e9 / cpu_ns as f64);
}

fn add_unsampled(profile: &mut Profile, account: &Account, state: State, cpu_ns: u64, wall_ns: u64) {
    if cpu_ns > 0 || wall_ns > 0 {
        let stack = profile.stacks.synthetic_stack(Function::UNSAMPLED);
        let key = SampleKey {
            stack,
            thread: account.thread,
            labels: profile.label_sets.intern(&account.labels),
            state: Some(state),
        };
        profile.samples.push(Sample { key, time_ns: None, values: &[0, cpu_ns as i64, wall_ns as i64] });
    }
}

//! A slow call's samples, and the words for it.

use foldhash::HashMap;
use stackprof_profile::format::slow_call::SlowCall as Wording;
use stackprof_profile::model::{Function, Origin, State, lossless_text};

use super::super::collector::Collector;
use super::super::raw_stacks::{Leaf, Naming, RawStack};
use super::super::record::{Record, What};
use super::super::tally::{Key, Tally, Weight};
use super::calls::SlowCall;
use super::{Placed, Step, matching};
use crate::Tid;
use crate::unwind::Location;

/// The waits were measured. The ticks share what is left, so that the parts add up to the elapsed time.
fn add_to(tally: &mut Tally, row: u32, slow: &SlowCall, function: RawStack) {
    let elapsed_ns = slow.end_ns - slow.call.start_ns;
    let mut running_ns = elapsed_ns.saturating_sub(slow.moments.iter().filter_map(|moment| moment.away_ns).sum());
    let mut ticks = slow.moments.iter().filter(|moment| moment.away_ns.is_none()).count() as u64;
    let mut add = |stack, state, samples, ns: u64, time_ns| {
        tally.add(Key { stack, row, state: Some(state) }, Weight { samples, amount: ns as i64 }, Some(time_ns));
    };
    for moment in &slow.moments {
        if let Some(away_ns) = moment.away_ns {
            add(moment.stack, State::Blocked, 1, away_ns, moment.time_ns);
        } else {
            let share_ns = running_ns / ticks;
            (running_ns, ticks) = (running_ns - share_ns, ticks - 1);
            add(moment.stack, State::Running, 1, share_ns, moment.time_ns);
        }
    }
    if running_ns > 0 {
        add(function.ending_in(Leaf::Unsampled), State::Running, 0, running_ns, slow.end_ns);
    }
    tally.add_call(slow.call.entry.function.name.clone(), row, slow.call.start_ns, elapsed_ns);
}

impl Collector {
    pub fn follow_calls(&mut self, &Record { time_ns, pid, tid, ref what }: &Record) {
        let Some(calls) = &mut self.calls else { return };
        match *what {
            What::Probed(Step::Entered(ref entry)) => {
                let space = &self.processes.get(pid).space;
                let [start, site] =
                    [entry.pc, entry.return_address.wrapping_sub(1)].map(|at| space.locate(&mut self.modules, at));
                calls.enter(tid, time_ns, entry, start, site);
            }
            What::Probed(Step::Returned { address, sp }) => {
                if let Some(slow) = calls.returned(tid, time_ns, address, sp) {
                    self.report(pid, tid, &slow);
                }
            }
            What::Probed(Step::Caught { sp }) => calls.unwound_to(tid, time_ns, sp),
            What::Probed(Step::Armed { slot, breakpoint }) => calls.armed(tid, slot, breakpoint),
            What::SwitchedOut { is_preempted } => calls.switched_out(tid, time_ns, is_preempted),
            What::SwitchedIn => calls.switched_in(tid, time_ns),
            What::Named { is_exec: true, .. } => calls.unwound_to(tid, time_ns, u64::MAX),
            What::Exited => calls.exited(tid, time_ns),
            What::Lost(_) => calls.abandon_all(time_ns),
            _ => {}
        }
    }

    fn report(&mut self, pid: Tid, tid: Tid, slow: &SlowCall) {
        let function = self.stacks.intern(&[slow.call.start], false);
        let row = self.tally.row(self.processes.get(pid), tid);
        add_to(&mut self.tally, row, slow, function);

        let mut alone = Tally::default();
        let row = alone.shared_row();
        add_to(&mut alone, row, slow, function);
        let profile = alone.profile(Naming::new(&self.stacks, &self.modules), self.settings.event.metric(), true);
        let own_binary = lossless_text(self.modules.get(slow.call.start.module).path().as_os_str().as_encoded_bytes());
        let origin = |function: &Function| {
            let is_own = function.binary.as_ref().is_some_and(|binary| binary.path == own_binary);
            if is_own && !function.file.as_deref().is_some_and(is_a_librarys) { Origin::App } else { Origin::Native }
        };
        let folder = std::env::current_dir().ok();
        let wording = Wording::native(&profile, folder.as_deref().and_then(|folder| folder.to_str()), origin);
        self.messages.push(wording.report(&slow.call.entry.function.name).to_string());
    }

    pub fn notes_on_calls(&mut self, placed: &Placed, end_ns: u64) -> Vec<String> {
        let (Some(calls), Some(within)) = (&mut self.calls, &self.settings.within) else { return Vec::new() };
        calls.abandon_all(end_ns);
        let mut wanted = HashMap::default();
        // A tick can land in the kernel's handling of the probe, before the entry is reported.
        let mut is_watched = |Location { module, address }| {
            let code = wanted.entry(module).or_insert_with(|| {
                let functions = matching::functions(self.modules.get(module));
                let functions = functions.filter(|symbol| matching::is_wanted(symbol, &within.patterns));
                functions.map(|symbol| symbol.address + 2..symbol.address + symbol.size).collect::<Vec<_>>()
            });
            code.iter().any(|range| range.contains(&address))
        };
        let outside = calls.outside.iter().filter(|&(&stack, _)| self.stacks.frames(stack).any(&mut is_watched));
        let unbegun: u64 = outside.map(|(_, count)| count).sum();
        let counts = [
            (calls.unended, "Calls that may have been slow, but were not seen to return"),
            (unbegun, "Samples in calls that began before their thread had its probes"),
        ];
        let missed =
            counts.into_iter().filter(|&(count, _)| count > 0).map(|(count, what)| format!("{what}: {count}."));
        let seen = format!("Slow calls: {} of {}.", calls.slow, calls.entered);
        [seen].into_iter().chain(missed).chain(placed.note()).collect()
    }
}

/// Templates and inline functions are in the program's binary, but are not its author's.
fn is_a_librarys(file: &str) -> bool {
    ["/usr/include/", "/usr/lib/", "/rustc/"].iter().any(|folder| file.starts_with(folder)) || file.contains("/.cargo/")
}

//! When, on which CPU and in which buffer each of a profile's events is.

use crate::model::{KERNEL_SPAN, Profile, SCHEDULER_SPAN, Span, ThreadId, Turn};

pub const NAMED_BUFFERS: [&str; 2] = ["ruby", "syscalls"];
pub const SYSCALL_SPAN: &str = "syscall";
pub const SIGNAL_SPAN: &str = "signal";
/// The kernel's own limit.
const MOST_CPUS: u32 = 8192;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Buffer {
    Top,
    Ruby,
    Syscalls,
}

/// In the order that they have at one instant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum What {
    Preempted,
    FellAsleep,
    GotCpu,
    SpanBegan,
    Sample,
    SpanEnded,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment {
    pub buffer: Buffer,
    /// 0 if it is not known.
    pub cpu: u16,
    pub time_ns: u64,
    pub what: What,
    /// Of the sample or the span.
    pub index: u32,
    pub is_cpu_known: bool,
}

/// A scheduler span.
#[derive(Clone, Copy)]
struct Stretch {
    turn: Turn,
    start_ns: u64,
    end_ns: u64,
    index: usize,
}

fn end_of(span: &Span) -> u64 {
    span.start_ns.saturating_add(span.duration_ns)
}

fn moment(buffer: Buffer, cpu: Option<u32>, time_ns: u64, what: What, index: usize) -> Moment {
    let cpu = cpu.filter(|&cpu| cpu < MOST_CPUS);
    Moment { buffer, cpu: cpu.unwrap_or(0) as u16, time_ns, what, index: index as u32, is_cpu_known: cpu.is_some() }
}

pub fn in_file_order(profile: &Profile) -> Vec<Moment> {
    let mut stretches = vec![Vec::new(); profile.threads.len()];
    for (index, span) in profile.spans.iter().enumerate() {
        let stretch = |turn| Stretch { turn, start_ns: span.start_ns, end_ns: end_of(span), index };
        stretches[span.thread as usize].extend(profile.turn_of(span).map(stretch));
    }
    let mut moments = Vec::with_capacity(profile.samples.len() + 2 * profile.spans.len());
    for own in &mut stretches {
        own.sort_by_key(|stretch| stretch.start_ns);
        add_switches(own, &mut moments);
        own.retain(|stretch| matches!(stretch.turn, Turn::OnCpu(_)));
    }
    // The one that the thread is on, or was last on.
    let cpu_at = |thread: ThreadId, time_ns| {
        let own = &stretches[thread as usize];
        let latest = own.get(own.partition_point(|stretch| stretch.start_ns <= time_ns).checked_sub(1)?)?;
        if let Turn::OnCpu(cpu) = latest.turn { Some(cpu) } else { None }
    };

    for (index, sample) in profile.samples.iter().enumerate() {
        let at = |time_ns| moment(Buffer::Ruby, cpu_at(sample.key.thread, time_ns), time_ns, What::Sample, index);
        moments.extend(sample.time_ns.map(at));
    }
    for (index, span) in profile.spans.iter().enumerate() {
        let at = |buffer, time_ns, what| moment(buffer, cpu_at(span.thread, time_ns), time_ns, what, index);
        let both_ends =
            |buffer| [at(buffer, span.start_ns, What::SpanBegan), at(buffer, end_of(span), What::SpanEnded)];
        match span.kind.as_str() {
            SCHEDULER_SPAN if profile.turn_of(span).is_some() => {}
            KERNEL_SPAN if profile.cpu_of(span).is_some() => {
                moments.push(moment(Buffer::Top, profile.cpu_of(span), span.start_ns, What::SpanBegan, index));
            }
            SIGNAL_SPAN => moments.push(at(Buffer::Syscalls, span.start_ns, What::SpanBegan)),
            SYSCALL_SPAN => moments.extend(both_ends(Buffer::Syscalls)),
            _ => moments.extend(both_ends(Buffer::Ruby)),
        }
    }
    moments.sort_unstable();
    moments
}

/// A switch is where one stretch meets the next. The ends of a recording, and of a loss, are none.
fn add_switches(stretches: &[Stretch], moments: &mut Vec<Moment>) {
    for pair in stretches.windows(2).filter(|pair| pair[0].end_ns == pair[1].start_ns) {
        let (cpu, what) = match (pair[0].turn, pair[1].turn) {
            (Turn::OnCpu(cpu), Turn::Preempted) => (cpu, What::Preempted),
            (Turn::OnCpu(cpu), Turn::Asleep) => (cpu, What::FellAsleep),
            (Turn::Preempted | Turn::Asleep, Turn::OnCpu(cpu)) => (cpu, What::GotCpu),
            _ => continue,
        };
        moments.push(moment(Buffer::Top, Some(cpu), pair[1].start_ns, what, pair[1].index));
    }
}

//! How what the kernel reports is kept in spans.

use super::{LabelSet, Profile, Span};

/// These spans tile a thread's time. Each is named after a `Turn`.
pub const SCHEDULER_SPAN: &str = "scheduler";
/// A tracepoint that was hit. It has no length, and the event's fields are its attributes.
pub const KERNEL_SPAN: &str = "kernel";
const CPU_ATTRIBUTE: &str = "cpu";

/// What the scheduler is doing with a thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Turn {
    OnCpu(u32),
    /// Runnable without a CPU.
    Preempted,
    /// From blocking until it next runs.
    Asleep,
}

impl Turn {
    fn name(self) -> &'static str {
        match self {
            Self::OnCpu(_) => "on CPU",
            Self::Preempted => "preempted",
            Self::Asleep => "asleep",
        }
    }

    pub fn attributes(self) -> LabelSet {
        kernel_attributes(self.name(), if let Self::OnCpu(cpu) = self { Some(cpu) } else { None })
    }
}

pub fn kernel_attributes(name: &str, cpu: Option<u32>) -> LabelSet {
    [("name".into(), name.into())].into_iter().chain(cpu.map(|cpu| (CPU_ATTRIBUTE.into(), cpu.to_string()))).collect()
}

impl Profile {
    pub fn cpu_of(&self, span: &Span) -> Option<u32> {
        self.attribute_of(span, CPU_ATTRIBUTE)?.parse().ok()
    }

    pub fn turn_of(&self, span: &Span) -> Option<Turn> {
        let name = (span.kind == SCHEDULER_SPAN).then(|| self.caption_of(span))?;
        let turns = [Turn::Preempted, Turn::Asleep].into_iter().chain(self.cpu_of(span).map(Turn::OnCpu));
        turns.into_iter().find(|turn| turn.name() == name)
    }
}

//! What triggers a sample, from its name.

use perf_event_open_sys::bindings::*;
use stackprof_profile::model::Metric;

use super::Failure;
use crate::counters::events;
use crate::procfs;
use crate::sys::Libpfm;

const DEFAULT_HZ: u64 = 1000;
const NS_PER_SECOND: u64 = 1_000_000_000;
/// The kernel's timer silently stretches a shorter one.
const SHORTEST_CLOCK_PERIOD_NS: u64 = 10_000;
const LONGEST_PERIOD: u64 = 1_000_000_000_000;

const SOFTWARE: [(&str, u32); 12] = [
    ("cpu_clock", PERF_COUNT_SW_CPU_CLOCK),
    ("task_clock", PERF_COUNT_SW_TASK_CLOCK),
    ("page_faults", PERF_COUNT_SW_PAGE_FAULTS),
    ("faults", PERF_COUNT_SW_PAGE_FAULTS),
    ("minor_faults", PERF_COUNT_SW_PAGE_FAULTS_MIN),
    ("major_faults", PERF_COUNT_SW_PAGE_FAULTS_MAJ),
    ("context_switches", PERF_COUNT_SW_CONTEXT_SWITCHES),
    ("cs", PERF_COUNT_SW_CONTEXT_SWITCHES),
    ("cpu_migrations", PERF_COUNT_SW_CPU_MIGRATIONS),
    ("migrations", PERF_COUNT_SW_CPU_MIGRATIONS),
    ("alignment_faults", PERF_COUNT_SW_ALIGNMENT_FAULTS),
    ("emulation_faults", PERF_COUNT_SW_EMULATION_FAULTS),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Rate {
    PerSecond(u64),
    /// One sample in so many events, or for a clock nanoseconds.
    Period(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Modes {
    /// The kernel too, where the user may see it.
    Allowed,
    User,
    Kernel,
    Both,
}

#[derive(Clone, Debug)]
pub struct Event {
    /// As it was given.
    pub text: String,
    /// With every default spelled out.
    pub decoded: String,
    name: String,
    kind: u32,
    configs: [u64; 3],
    precision: u64,
    rate: Rate,
    modes: Modes,
}

fn usage<T>(message: String) -> Result<T, Failure> {
    Err(Failure::Usage(message))
}

fn built_in() -> impl Iterator<Item = (&'static str, u32, u64)> {
    let software = SOFTWARE.into_iter().map(|(name, config)| (name, PERF_TYPE_SOFTWARE, config.into()));
    software.chain(events::of_the_cpu().map(|(name, event)| (name, event.kind, event.config)))
}

fn normalized(name: &str) -> String {
    name.to_lowercase().replace('-', "_")
}

impl Event {
    /// Every name that `parse` knows on this machine, and whether libpfm4 is among the sources.
    pub fn names() -> (Vec<String>, bool) {
        let from_libpfm = Libpfm::get().map(|library| library.names());
        let (own, has_libpfm) = (built_in().map(|(name, ..)| name.replace('_', "-")), from_libpfm.is_some());
        (own.chain(from_libpfm.unwrap_or_default()).collect(), has_libpfm)
    }

    /// `frequency` is for an event whose text gives no rate.
    pub fn parse(text: &str, frequency: Option<u64>) -> Result<Self, Failure> {
        let name = normalized(text.split(':').next().unwrap_or(text));
        let named = built_in().find(|&(known, ..)| known == name).map(|(_, kind, config)| (kind, config));
        let own = named.or_else(|| events::raw(&name).map(|event| (event.kind, event.config)));
        let (mut event, rate) = match own {
            Some((kind, config)) => Self::of_perf(text, name, kind, config)?,
            None => Self::of_libpfm(text)?,
        };
        if rate.is_some() && frequency.is_some() {
            return usage(format!("{text} has its own rate, so leave out --frequency"));
        }
        event.rate = rate.unwrap_or(Rate::PerSecond(frequency.unwrap_or(DEFAULT_HZ)));
        event.check_rate()?;
        if own.is_some() {
            event.decoded = event.spelled_out();
        }
        Ok(event)
    }

    fn new(text: &str, name: String, kind: u32, configs: [u64; 3]) -> Self {
        let (text, decoded, rate) = (text.into(), String::new(), Rate::PerSecond(DEFAULT_HZ));
        Self { text, decoded, name, kind, configs, precision: 0, rate, modes: Modes::Allowed }
    }

    fn of_perf(text: &str, name: String, kind: u32, config: u64) -> Result<(Self, Option<Rate>), Failure> {
        let (mut event, mut rate) = (Self::new(text, name, kind, [config, 0, 0]), None);
        for modifier in text.split(':').skip(1) {
            let number = |digits: &str| digits.parse().or_else(|_| usage(format!("{modifier} needs a whole number")));
            match modifier.split_once('=') {
                Some(("freq" | "period", _)) if rate.is_some() => return usage(format!("{text} has two rates")),
                Some(("freq", digits)) => rate = Some(Rate::PerSecond(number(digits)?)),
                Some(("period", digits)) => rate = Some(Rate::Period(number(digits)?)),
                None if modifier == "u" => event.modes = Modes::User,
                None if modifier == "k" => event.modes = Modes::Kernel,
                None if modifier == "uk" || modifier == "ku" => event.modes = Modes::Both,
                None if ["p", "pp", "ppp"].contains(&modifier) => event.precision = modifier.len() as u64,
                _ => {
                    return usage(format!(
                        "unknown modifier in the event {text}; there are freq=, period=, u, k and p"
                    ));
                }
            }
        }
        if event.modes == Modes::User && event.is_only_in_kernel() {
            return usage(format!("{} happen only in the kernel, so leave out :u", event.name()));
        }
        Ok((event, rate))
    }

    fn of_libpfm(text: &str) -> Result<(Self, Option<Rate>), Failure> {
        let encoded = Libpfm::get().map(|library| library.encode(text).map_err(|cause| format!("libpfm4: {cause}")));
        let (attr, decoded) = (encoded.unwrap_or(Err("the CPU's own names need libpfm4".into())))
            .or_else(|cause| usage(format!("unknown event {text:?} ({cause}); --event-list has the names")))?;
        let name = text.rsplit("::").next().and_then(|rest| rest.split(':').next()).unwrap_or(text);
        let mut event = Self::new(text, normalized(name), attr.type_, [attr.config, attr.config1, attr.config2]);
        (event.decoded, event.precision) = (decoded, attr.precise_ip());
        event.modes = match (attr.exclude_user(), attr.exclude_kernel()) {
            _ if event.is_only_in_kernel() => Modes::Both,
            (_, 1) => Modes::User,
            (1, _) => Modes::Kernel,
            _ => Modes::Both,
        };
        let rate = if attr.freq() == 1 { Rate::PerSecond } else { Rate::Period };
        Ok((event, (attr.sample_period > 0).then(|| rate(attr.sample_period))))
    }

    fn check_rate(&self) -> Result<(), Failure> {
        let shortest = if self.is_clock() { SHORTEST_CLOCK_PERIOD_NS } else { 1 };
        let fastest = NS_PER_SECOND / SHORTEST_CLOCK_PERIOD_NS;
        let fastest = procfs::perf_setting("max_sample_rate").map_or(fastest, |limit| fastest.min(limit as u64));
        match self.rate {
            Rate::PerSecond(hz) if !(1..=fastest).contains(&hz) => usage(format!(
                "the frequency must be from 1 to {fastest} (kernel.perf_event_max_sample_rate), not {hz}"
            )),
            Rate::Period(period) if !(shortest..=LONGEST_PERIOD).contains(&period) => usage(format!(
                "the period of {} must be from {shortest} to {LONGEST_PERIOD}, not {period}",
                self.name()
            )),
            _ => Ok(()),
        }
    }

    fn spelled_out(&self) -> String {
        let modes = match self.modes {
            Modes::Allowed => "",
            Modes::User => ":u",
            Modes::Kernel => ":k",
            Modes::Both => ":uk",
        };
        let precision = if self.precision > 0 { &":ppp"[..=self.precision as usize] } else { "" };
        match self.rate {
            Rate::PerSecond(hz) => format!("{}{modes}{precision}:freq={hz}", self.name()),
            Rate::Period(period) => format!("{}{modes}{precision}:period={period}", self.name()),
        }
    }

    pub(super) fn name(&self) -> String {
        self.name.replace('_', "-")
    }

    fn is_one_of(&self, configs: [u32; 2]) -> bool {
        self.is_software() && configs.map(u64::from).contains(&self.configs[0])
    }

    pub(super) fn is_software(&self) -> bool {
        self.kind == PERF_TYPE_SOFTWARE
    }

    pub(super) fn is_clock(&self) -> bool {
        self.is_one_of([PERF_COUNT_SW_CPU_CLOCK, PERF_COUNT_SW_TASK_CLOCK])
    }

    pub(super) fn is_only_in_kernel(&self) -> bool {
        self.is_one_of([PERF_COUNT_SW_CONTEXT_SWITCHES, PERF_COUNT_SW_CPU_MIGRATIONS])
    }

    pub(super) fn needs_kernel(&self) -> bool {
        self.is_only_in_kernel() || matches!(self.modes, Modes::Kernel | Modes::Both)
    }

    /// Whether the user chose to sample only one of user mode and the kernel.
    pub(super) fn is_partial(&self) -> bool {
        matches!(self.modes, Modes::User | Modes::Kernel)
    }

    /// What each sample stands for, unless the kernel varies it to hold a frequency.
    pub(super) fn fixed_period(&self) -> Option<u64> {
        match self.rate {
            Rate::Period(period) => Some(period),
            Rate::PerSecond(hz) => self.is_clock().then(|| NS_PER_SECOND / hz),
        }
    }

    /// Samples a second, if there is such a number.
    pub(super) fn hz(&self) -> Option<f64> {
        match self.rate {
            Rate::PerSecond(hz) => Some(hz as f64),
            Rate::Period(period) => self.is_clock().then(|| NS_PER_SECOND as f64 / period as f64),
        }
    }

    pub(super) fn metric(&self) -> Metric {
        if self.is_clock() {
            Metric::new(Metric::CPU, Metric::NANOSECONDS)
        } else {
            Metric::new(&self.name, Metric::COUNT)
        }
    }

    pub(super) fn describe_in(&self, attr: &mut perf_event_attr) {
        attr.type_ = self.kind;
        [attr.config, attr.config1, attr.config2] = self.configs;
        let (Rate::PerSecond(number) | Rate::Period(number)) = self.rate;
        attr.sample_period = number;
        attr.set_freq(matches!(self.rate, Rate::PerSecond(_)).into());
        attr.set_precise_ip(self.precision);
        attr.set_exclude_user((self.modes == Modes::Kernel).into());
        attr.set_exclude_kernel((self.modes == Modes::User).into());
        // Hardware counters refuse this.
        attr.set_exclude_idle(self.is_clock().into());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn attr_of(text: &str) -> perf_event_attr {
        let mut attr = perf_event_attr::default();
        Event::parse(text, None).unwrap().describe_in(&mut attr);
        attr
    }

    /// The numbers are those of `perf_event_open(2)`.
    #[test]
    fn names_become_the_kernels_numbers() {
        for (text, numbers) in [
            ("cpu-clock", (1, 0, 1, 1000)),
            ("page-faults:period=7", (1, 2, 0, 7)),
            ("cycles:u:freq=99", (0, 0, 1, 99)),
            ("L1-dcache-load-misses", (3, 0x10000, 1, 1000)),
            ("r01c2:pp", (4, 0x1c2, 1, 1000)),
        ] {
            let attr = attr_of(text);
            assert_eq!((attr.type_, attr.config, attr.freq(), attr.sample_period), numbers, "{text}");
        }
        assert_eq!((attr_of("cycles:u").exclude_kernel(), attr_of("r01c2:pp").precise_ip()), (1, 2));
    }

    #[test]
    fn mistakes_are_named() {
        for (text, frequency, words) in [
            ("flops", None, "unknown event"),
            ("", None, "unknown event"),
            ("cpu-clock:fast", None, "unknown modifier"),
            ("cpu-clock:freq=many", None, "whole number"),
            ("cpu-clock:freq=0", None, "frequency must be"),
            ("cpu-clock:period=5", None, "from 10000"),
            ("cpu-clock:freq=5:period=50000", None, "two rates"),
            ("cpu-clock:freq=5", Some(9), "its own rate"),
            ("cs:u", None, "only in the kernel"),
        ] {
            let failure = Event::parse(text, frequency).unwrap_err();
            assert!(matches!(&failure, Failure::Usage(message) if message.contains(words)), "{text}: {failure:?}");
        }
    }
}

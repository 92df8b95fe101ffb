//! Calls that wait for descriptors, futexes or time, and those that read clocks.

use super::arg::Arg::{self, *};
use super::arg::Signature;
use super::printer::*;
use super::signals;
use super::times::{time_fields, timespec, timeval_fields};

const POLL_EVENTS: Names = names![
    POLLIN, POLLPRI, POLLOUT, POLLERR, POLLHUP, POLLNVAL, POLLRDNORM, POLLRDBAND, POLLWRNORM, POLLWRBAND, POLLRDHUP,
];
const EPOLL_EVENTS: Names =
    names![EPOLLIN, EPOLLPRI, EPOLLOUT, EPOLLERR, EPOLLHUP, EPOLLRDHUP, EPOLLEXCLUSIVE, EPOLLONESHOT, EPOLLET,];
const EPOLL_OPERATION: Arg = Choice(names![EPOLL_CTL_ADD, EPOLL_CTL_DEL, EPOLL_CTL_MOD]);
const EPOLL_EVENT_BYTES: usize = size_of::<libc::epoll_event>();
const READY: Arg = Out(|p, address| p.array(address, p.result as u64, epoll_event));
const CLOCKS: Names = names![
    CLOCK_REALTIME,
    CLOCK_MONOTONIC,
    CLOCK_PROCESS_CPUTIME_ID,
    CLOCK_THREAD_CPUTIME_ID,
    CLOCK_MONOTONIC_RAW,
    CLOCK_REALTIME_COARSE,
    CLOCK_MONOTONIC_COARSE,
    CLOCK_BOOTTIME,
];
const FUTEX_OPERATIONS: Names = names![
    FUTEX_WAIT,
    FUTEX_WAKE,
    FUTEX_REQUEUE,
    FUTEX_CMP_REQUEUE,
    FUTEX_WAKE_OP,
    FUTEX_LOCK_PI,
    FUTEX_UNLOCK_PI,
    FUTEX_WAIT_BITSET,
    FUTEX_WAKE_BITSET,
];
const FUTEX_OPTIONS: u64 = (libc::FUTEX_PRIVATE_FLAG | libc::FUTEX_CLOCK_REALTIME) as u64;
const TIME: Arg = In(timespec);
const SET: Arg = In(descriptor_set);
/// Written only if the sleep is cut short.
const REMAINDER: Arg = Late(|p, address| if p.result < 0 { timespec(p, address) } else { p.pointer(address) });

pub fn signature(name: &str, args: &[u64; 6]) -> Option<Signature> {
    Some(match name {
        "futex" => futex((args[1] & !FUTEX_OPTIONS) as i32),
        "poll" => &[In(polled), Int, Int],
        "ppoll" => &[In(polled), Int, TIME, In(signals::set_at), Size],
        "select" => &[Int, SET, SET, SET, In(|p, address| p.structure(address, timeval_fields))],
        "pselect6" => &[Int, SET, SET, SET, TIME, Pointer],
        "epoll_create1" => &[Flags(names![EPOLL_CLOEXEC])],
        "epoll_ctl" if args[1] as i32 == libc::EPOLL_CTL_DEL => &[Fd, EPOLL_OPERATION, Fd, Pointer],
        "epoll_ctl" => &[Fd, EPOLL_OPERATION, Fd, In(|p, address| p.structure(address, epoll_event))],
        "epoll_wait" => &[Fd, READY, Int, Int],
        "epoll_pwait" => &[Fd, READY, Int, Int, In(signals::set_at), Size],
        "epoll_pwait2" => &[Fd, READY, Int, TIME, In(signals::set_at), Size],
        "eventfd2" => &[Int, Flags(names![EFD_SEMAPHORE, EFD_CLOEXEC, EFD_NONBLOCK])],
        "nanosleep" => &[TIME, REMAINDER],
        "clock_nanosleep" => &[Choice(CLOCKS), Flags(names![TIMER_ABSTIME]), TIME, REMAINDER],
        "clock_gettime" | "clock_getres" => &[Choice(CLOCKS), Out(timespec)],
        "timer_settime" => &[Int, Flags(names![TIMER_ABSTIME]), In(schedule), Out(schedule)],
        "timer_delete" => &[Int],
        "sched_yield" | "restart_syscall" => &[],
        _ => return None,
    })
}

fn futex(operation: i32) -> Signature {
    const OPERATION: Arg = In(futex_operation);
    const VALUE: Arg = In(|p, value| put!(p, "{}", value as u32));
    // The fifth argument means nothing here, and the sixth takes its place.
    const BITSET: Arg = In(|p, _| p.choice(p.argument(1) as u32 as u64, names![FUTEX_BITSET_MATCH_ANY = u32::MAX]));
    match operation {
        libc::FUTEX_WAIT => &[Pointer, OPERATION, VALUE, TIME],
        libc::FUTEX_WAIT_BITSET => &[Pointer, OPERATION, VALUE, TIME, BITSET],
        libc::FUTEX_WAKE => &[Pointer, OPERATION, VALUE],
        _ => &[Pointer, OPERATION, VALUE, Hex, Pointer, Hex],
    }
}

fn futex_operation(p: &mut Printer<'_>, operation: u64) {
    p.choice(u64::from(operation as u32) & !FUTEX_OPTIONS, FUTEX_OPERATIONS);
    p.text(if operation & libc::FUTEX_PRIVATE_FLAG as u64 != 0 { "_PRIVATE" } else { "" });
    p.more_flags(operation & libc::FUTEX_CLOCK_REALTIME as u64, names![FUTEX_CLOCK_REALTIME]);
}

fn schedule(p: &mut Printer<'_>, address: u64) {
    p.structure::<32>(address, |p, schedule| {
        p.text("{it_interval=");
        time_fields(p, Fields(schedule.bytes(0)));
        p.text(", it_value=");
        time_fields(p, Fields(schedule.bytes(16)));
        p.text("}");
    });
}

fn polled(p: &mut Printer<'_>, address: u64) {
    p.array::<8>(address, p.argument(1) as u32 as u64, |p, poll| {
        put!(p, "{{fd={}", poll.int(0));
        if poll.int(0) >= 0 {
            p.text(", events=");
            p.flags(poll.short(4), POLL_EVENTS);
        }
        p.text("}");
    });
}

fn descriptor_set(p: &mut Printer<'_>, address: u64) {
    let mut bits = [0; 8192];
    let count = (p.tracee.call.arguments[0] as i32).clamp(0, 8 * bits.len() as i32) as usize;
    if address == 0 || p.read_into(address, &mut bits[..count.div_ceil(8)]) < count.div_ceil(8) {
        return p.pointer(address);
    }
    p.text("[");
    for (index, fd) in (0..count).filter(|fd| bits[fd / 8] >> (fd % 8) & 1 == 1).enumerate() {
        put!(p, "{}{fd}", if index > 0 { " " } else { "" });
    }
    p.text("]");
}

fn epoll_event(p: &mut Printer<'_>, event: Fields<EPOLL_EVENT_BYTES>) {
    p.text("{events=");
    p.flags(event.unsigned(0), EPOLL_EVENTS);
    let data = event.word(EPOLL_EVENT_BYTES - 8);
    put!(p, ", data={{u32={}, u64={data}}}}}", data as u32);
}

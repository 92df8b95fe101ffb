//! Calls on sockets.

use std::net::{Ipv4Addr, Ipv6Addr};

use super::arg::Arg::{self, *};
use super::arg::Signature;
use super::printer::*;
use crate::tracer::log::is_failure;

const FAMILIES: Names = names![AF_UNSPEC, AF_UNIX, AF_INET, AF_INET6, AF_NETLINK, AF_PACKET];
const SOCKET_FLAGS: Names = names![SOCK_CLOEXEC, SOCK_NONBLOCK];
const PROTOCOLS: Names = names![IPPROTO_IP, IPPROTO_ICMP, IPPROTO_TCP, IPPROTO_UDP, IPPROTO_IPV6, IPPROTO_ICMPV6];
const MESSAGE_FLAGS: Names = names![
    MSG_OOB,
    MSG_PEEK,
    MSG_DONTROUTE,
    MSG_CTRUNC,
    MSG_TRUNC,
    MSG_DONTWAIT,
    MSG_EOR,
    MSG_WAITALL,
    MSG_CONFIRM,
    MSG_ERRQUEUE,
    MSG_NOSIGNAL,
    MSG_MORE,
    MSG_FASTOPEN,
    MSG_CMSG_CLOEXEC,
];
const LEVEL: Arg = Choice(names![SOL_IP, SOL_SOCKET, SOL_TCP, SOL_UDP, SOL_IPV6]);
const SOCKET_OPTIONS: Names = names![
    SO_REUSEADDR,
    SO_TYPE,
    SO_ERROR,
    SO_BROADCAST,
    SO_SNDBUF,
    SO_RCVBUF,
    SO_KEEPALIVE,
    SO_LINGER,
    SO_REUSEPORT,
    SO_PASSCRED,
    SO_PEERCRED,
    SO_RCVTIMEO_OLD = 20,
    SO_SNDTIMEO_OLD = 21,
    SO_ACCEPTCONN,
];
const TCP_OPTIONS: Names = names![
    TCP_NODELAY,
    TCP_MAXSEG,
    TCP_CORK,
    TCP_KEEPIDLE,
    TCP_KEEPINTVL,
    TCP_KEEPCNT,
    TCP_DEFER_ACCEPT,
    TCP_INFO,
    TCP_QUICKACK,
    TCP_USER_TIMEOUT,
    TCP_FASTOPEN,
];
const ADDRESS_IN: Arg = In(|p, at| address(p, at, p.argument(1) as u32 as u64));
const ADDRESS_OUT: Arg = Out(|p, at| address(p, at, filled_length(p)));
const OPTION: Arg = In(option);
const LENGTH: Arg = Late(length);

pub fn signature(name: &str, _args: &[u64; 6]) -> Option<Signature> {
    Some(match name {
        "socket" => &[Choice(FAMILIES), In(kind), In(protocol)],
        "socketpair" => &[Choice(FAMILIES), In(kind), In(protocol), Out(descriptor_pair)],
        "bind" | "connect" => &[Fd, ADDRESS_IN, Int],
        "listen" => &[Fd, Int],
        "accept" | "getsockname" | "getpeername" => &[Fd, ADDRESS_OUT, LENGTH],
        "accept4" => &[Fd, ADDRESS_OUT, LENGTH, Flags(SOCKET_FLAGS)],
        "shutdown" => &[Fd, Choice(names![SHUT_RD, SHUT_WR, SHUT_RDWR])],
        "sendto" => &[Fd, In(buffer_in), Size, Flags(MESSAGE_FLAGS), ADDRESS_IN, Int],
        "recvfrom" => &[Fd, Out(buffer_out), Size, Flags(MESSAGE_FLAGS), ADDRESS_OUT, LENGTH],
        "sendmsg" => &[Fd, In(|p, at| message(p, at, u64::MAX)), Flags(MESSAGE_FLAGS)],
        "recvmsg" => &[Fd, Out(|p, at| message(p, at, p.result as u64)), Flags(MESSAGE_FLAGS)],
        "sendmmsg" => &[Fd, Pointer, Int, Flags(MESSAGE_FLAGS)],
        "recvmmsg" => &[Fd, Pointer, Int, Flags(MESSAGE_FLAGS), Pointer],
        "setsockopt" => &[Fd, LEVEL, OPTION, In(|p, at| option_value(p, at, p.argument(1) as u32 as u64)), Int],
        "getsockopt" => &[Fd, LEVEL, OPTION, Out(|p, at| option_value(p, at, filled_length(p))), LENGTH],
        _ => return None,
    })
}

/// At a call's entry. For the few other calls that end in a `Late` argument, what it reads is not used.
pub fn remember_buffer_length(p: &mut Printer<'_>, signature: Signature) {
    if let Some(index) = signature.iter().position(|arg| matches!(arg, Late(_))) {
        p.tracee.buffer_length = p.read::<4>(p.tracee.call.arguments[index]).map_or(0, |length| length.int(0) as u32);
    }
}

fn filled_length(p: &Printer<'_>) -> u64 {
    p.read::<4>(p.argument(1)).map_or(0, |length| length.unsigned(0)).min(p.tracee.buffer_length.into())
}

fn length(p: &mut Printer<'_>, at: u64) {
    let before = u64::from(p.tracee.buffer_length);
    p.structure::<4>(at, |p, after| match after.unsigned(0) {
        after if after == before || is_failure(p.result) => put!(p, "[{before}]"),
        after => put!(p, "[{before} => {after}]"),
    });
}

fn kind(p: &mut Printer<'_>, kind: u64) {
    p.choice(kind & 0xf, names![SOCK_STREAM, SOCK_DGRAM, SOCK_RAW, SOCK_SEQPACKET]);
    p.more_flags(u64::from(kind as u32 & !0xf), SOCKET_FLAGS);
}

fn protocol(p: &mut Printer<'_>, protocol: u64) {
    let names = match p.argument(-2) as i32 {
        libc::AF_INET | libc::AF_INET6 => PROTOCOLS,
        libc::AF_NETLINK => names![NETLINK_ROUTE],
        _ => &[],
    };
    p.choice(protocol as u32 as u64, names);
}

fn option(p: &mut Printer<'_>, option: u64) {
    let names = match p.argument(-1) as i32 {
        libc::SOL_SOCKET => SOCKET_OPTIONS,
        libc::SOL_TCP => TCP_OPTIONS,
        libc::SOL_IP => names![IP_TOS, IP_TTL, IP_RECVERR],
        libc::SOL_IPV6 => names![IPV6_V6ONLY],
        _ => &[],
    };
    p.choice(option as u32 as u64, names);
}

fn option_value(p: &mut Printer<'_>, at: u64, length: u64) {
    if length == 4 { int_at(p, at) } else { p.buffer(at, length) }
}

fn address(p: &mut Printer<'_>, at: u64, length: u64) {
    let mut address = Fields([0; size_of::<libc::sockaddr_storage>()]);
    let length = (length as usize).min(address.0.len());
    if length < 2 || p.read_into(at, &mut address.0[..length]) < length {
        return p.pointer(at);
    }
    p.text("{sa_family=");
    p.choice(address.short(0), FAMILIES);
    let (rest, port) = (&address.0[2..length], u16::from_be_bytes(address.bytes(2)));
    match (address.short(0) as i32, rest) {
        (_, []) => {}
        (libc::AF_INET, _) => {
            put!(p, ", sin_port=htons({port}), sin_addr=inet_addr(\"{}\")", Ipv4Addr::from(address.bytes::<4>(4)));
        }
        (libc::AF_INET6, _) => {
            let (flow, host) = (u32::from_be_bytes(address.bytes(4)), Ipv6Addr::from(address.bytes::<16>(8)));
            put!(p, ", sin6_port=htons({port}), sin6_flowinfo=htonl({flow}), ");
            put!(p, "inet_pton(AF_INET6, \"{host}\", &sin6_addr), sin6_scope_id={}", address.unsigned(24));
        }
        (libc::AF_UNIX, [0, abstract_name @ ..]) => {
            p.text(", sun_path=@");
            p.quote(abstract_name);
        }
        (libc::AF_UNIX, path) => {
            p.text(", sun_path=");
            p.quote(path.split(|&byte| byte == 0).next().unwrap_or(path));
        }
        (libc::AF_NETLINK, _) => put!(p, ", nl_pid={}, nl_groups={:08x}", address.int(4), address.unsigned(8)),
        (_, data) => {
            p.text(", sa_data=");
            p.quote(data);
        }
    }
    p.text("}");
}

fn message(p: &mut Printer<'_>, at: u64, filled: u64) {
    p.structure::<56>(at, |p, header| {
        p.text("{msg_name=");
        address(p, header.word(0), header.unsigned(8));
        put!(p, ", msg_namelen={}, msg_iov=", header.int(8));
        vectors(p, header.word(16), header.word(24), filled);
        put!(p, ", msg_iovlen={}", header.word(24));
        if header.word(40) > 0 {
            put!(p, ", msg_control={:#x}", header.word(32));
        }
        put!(p, ", msg_controllen={}, msg_flags=", header.word(40));
        p.flags(header.unsigned(48), MESSAGE_FLAGS);
        p.text("}");
    });
}

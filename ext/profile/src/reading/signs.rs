//! What a function's name and file say about the stacks that hold it. No library is asked, so this works on any file.

use std::sync::LazyLock;

use crate::model::{Function, Origin};

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Signs: u32 {
        const APP = 1;
        const GEM = 1 << 1;
        const PROFILER = 1 << 2;
        /// Has no Ruby source that a user could read.
        const BUILT_IN = 1 << 3;
        const SYNTHETIC = 1 << 4;
        /// The body of a file or a class, as opposed to a method.
        const TOP_LEVEL = 1 << 5;
        /// Where a server hands a request to the app.
        const SERVING = 1 << 6;
        /// Named like a method that Ruby calls on a fiber scheduler.
        const SCHEDULER_HOOK = 1 << 7;
        const LOADS_CODE = 1 << 8;
        const GC = 1 << 9;

        const SLEEP = 1 << 10;
        const LOCK = 1 << 11;
        const POOL_WAIT = 1 << 12;
        const THREAD_WAIT = 1 << 13;
        const SUBPROCESS = 1 << 14;
        const HTTP = 1 << 15;
        const REDIS = 1 << 16;
        const MEMCACHED = 1 << 17;
        const DATABASE = 1 << 18;
        const DNS = 1 << 19;
        const SOCKET = 1 << 20;
        const FILE = 1 << 21;
        const IO = 1 << 22;
        /// Waits for any of several events, as an event loop does.
        const SELECT = 1 << 23;

        /// Runs its block with a pooled connection.
        const LEASE = 1 << 24;
        const LOADS_RECORDS = 1 << 25;
        const BUILDS_RECORDS = 1 << 26;
        /// A method in C that only computes.
        const NEVER_BLOCKS = 1 << 27;
    }
}

/// Each entry is a whole name, or has a `*` for any text.
const BY_NAME: [(Signs, &str); 20] = [
    (Signs::SERVING, "Rails::Engine#call Sinatra::*#call ActiveJob::*#perform_now"),
    (
        Signs::SCHEDULER_HOOK,
        "*#kernel_sleep *#block *#io_wait *#io_read *#io_write *#io_select *#process_wait *#address_resolve",
    ),
    (
        Signs::LOADS_CODE,
        "Kernel#require Kernel.require Object#require Kernel#require_relative Kernel#gem_original_require \
         ActionView::Template#compile!",
    ),
    (Signs::SLEEP, "Kernel#sleep Kernel.sleep"),
    (Signs::LOCK, "*#synchronize *#mon_synchronize *#mon_enter Monitor#enter Thread::Mutex#lock Mutex#lock File#flock"),
    (Signs::POOL_WAIT, "ActiveRecord::*Queue#wait_poll ConnectionPool::TimedStack#pop Sequel::*ConnectionPool#acquire"),
    (
        Signs::THREAD_WAIT,
        "Thread#join Thread#value Thread.stop Thread::*Queue#* Thread::ConditionVariable#wait Thread::Mutex#sleep \
         Monitor#wait_for_cond Enumerator#next Enumerator#peek Fiber#resume Ractor#take Ractor#value",
    ),
    (
        Signs::SUBPROCESS,
        "Kernel#system Kernel.system Kernel#` Kernel#spawn IO.popen Open3* Process.wait* Process.spawn Process::Status.wait",
    ),
    (
        Signs::HTTP,
        "Net::HTTP* Faraday* Excon* HTTP::* HTTPX* HTTPClient* Typhoeus* Ethon* Curl::* Patron::* Async::HTTP::Client#*",
    ),
    (Signs::REDIS, "Redis#* Redis::* RedisClient* Hiredis*"),
    (Signs::MEMCACHED, "Dalli::*"),
    (Signs::DATABASE, "ActiveRecord::ConnectionAdapters::* PG::* Mysql2::* Trilogy#* SQLite3::* Sequel::*"),
    (Signs::DNS, "Addrinfo.getaddrinfo Socket.getaddrinfo IPSocket.getaddress Resolv*"),
    (Signs::SOCKET, "*Socket#* *Socket.* *Server#accept Addrinfo#connect* Net::BufferedIO#*"),
    (
        Signs::FILE,
        "File.* File#* FileUtils* Dir.* Dir#* Pathname#* Tempfile* IO.read* IO.write IO.bin* IO.foreach IO#fsync IO#fdatasync",
    ),
    (Signs::IO, "IO#* IO.*"),
    (Signs::SELECT, "*.select *Selector*#select Kernel#select"),
    (Signs::LEASE, "*ConnectionPool#with* ActiveRecord::*#transaction Sequel::*ConnectionPool#hold"),
    (Signs::LOADS_RECORDS, "ActiveRecord::Relation#exec_queries ActiveRecord::Querying#find_by_sql"),
    (
        Signs::NEVER_BLOCKS,
        "String#* Symbol#* Array#* Hash#* Integer#* Float#* Range#* Regexp#* Enumerable#* Module#* Class#new \
         Kernel#loop Kernel#tap Kernel#dup Process.clock_gettime",
    ),
];

/// Each with its sign, and split at its stars.
static PATTERNS: LazyLock<Vec<(Signs, Vec<&str>)>> = LazyLock::new(|| {
    let each = |&(sign, all): &(Signs, &'static str)| all.split(' ').map(move |it| (sign, it.split('*').collect()));
    BY_NAME.iter().flat_map(each).collect()
});

fn matches(parts: &[&str], name: &str) -> bool {
    let [start, middles @ .., end] = parts else { return parts == [name] };
    let inside = name.strip_prefix(start).and_then(|rest| rest.strip_suffix(end));
    middles.iter().fold(inside, |rest, middle| Some(rest?.split_once(middle)?.1)).is_some()
}

impl Signs {
    pub fn of(function: &Function, origin: Origin<'_>) -> Self {
        let name = function.name.as_str();
        let mut signs = match origin {
            Origin::App => Self::APP,
            Origin::Gem("stackprof_rs") => Self::PROFILER,
            Origin::Gem(_) => Self::GEM,
            Origin::Synthetic => Self::SYNTHETIC,
            _ => Self::empty(),
        };
        signs.set(Self::BUILT_IN, function.file.as_deref().is_none_or(|file| file.starts_with("<internal:")));
        signs.set(Self::TOP_LEVEL, name.starts_with('<'));
        signs.set(Self::GC, [Function::GARBAGE_COLLECTION, "(marking)", "(sweeping)"].contains(&name));
        signs.set(Self::BUILDS_RECORDS, name.starts_with("ActiveRecord::") && name.contains("#instantiate"));
        signs.extend(PATTERNS.iter().filter(|(_, parts)| matches(parts, name)).map(|&(sign, _)| sign));
        signs
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_stands_for_any_text() {
        let cases = [("a*", "abc"), ("*c", "abc"), ("a*b*c", "a1b2c"), ("a*b*", "ab"), ("a", "ab"), ("ab*bc", "abc")];
        assert_eq!(
            cases.map(|(pattern, name)| matches(&Vec::from_iter(pattern.split('*')), name)),
            [true, true, true, true, false, false]
        );
    }
}

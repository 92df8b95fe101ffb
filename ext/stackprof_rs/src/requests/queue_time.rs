//! How long a request waited before the server took it, from the time that a proxy has stamped on it.

use magnus::{Fixnum, Float, RHash, Ruby};

use super::env;
use crate::platform::clock;

/// A client can forge the header, and clocks differ. Proxies give up on a request sooner than this.
const LONGEST_NS: u64 = 60_000_000_000;
/// Proxies write seconds, milliseconds, microseconds or nanoseconds. At most one of them gives a recent time.
const NANOSECONDS_PER_UNIT: [f64; 4] = [1e9, 1e6, 1e3, 1.0];
const LONGEST_HEADER: usize = 64;

/// Of `t=1700000000.123`, `1700000000123` and the like. A second proxy may have added its own after a comma.
fn parse(header: &[u8], now_unix_ns: i64) -> Option<u64> {
    let text = std::str::from_utf8(&header[..header.len().min(LONGEST_HEADER)]).ok()?;
    let first = text.trim_start().split([',', ' ']).next()?;
    let stamp: f64 = first.strip_prefix("t=").unwrap_or(first).parse().ok()?;
    let waits = NANOSECONDS_PER_UNIT.into_iter().map(|unit| now_unix_ns as f64 - stamp * unit);
    waits.into_iter().find(|ns| (0.0..=LONGEST_NS as f64).contains(ns)).map(|ns| ns as u64)
}

pub fn read(ruby: &Ruby, env: RHash) -> Option<u64> {
    let since = |key| env::with_bytes(ruby, env, key, |it| (!it.is_empty()).then(|| parse(it, clock::unix()))?);
    let waited_ns = since(&env::REQUEST_START).or_else(|| since(&env::QUEUE_START))?;
    // A slow upload is no queue.
    let upload = env::get(ruby, env, &env::BODY_WAIT_MS);
    let upload_ms = upload.and_then(|it| {
        Float::from_value(it).map(Float::to_f64).or(Fixnum::from_value(it).map(|it| it.to_i64() as f64))
    });
    Some(waited_ns.saturating_sub((upload_ms.unwrap_or(0.0) * 1e6) as u64))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn waited_ms(header: &str) -> Option<u64> {
        parse(header.as_bytes(), 1_700_000_002_000_000_000).map(|ns| (ns + 500_000) / 1_000_000)
    }

    #[test]
    fn each_unit_is_read() {
        for header in ["t=1700000000.750", "1700000000750", "t=1700000000750000 D=12", " 1700000000750000000, t=5"] {
            assert_eq!(waited_ms(header), Some(1250), "{header}");
        }
    }

    #[test]
    fn what_cannot_be_true_is_ignored() {
        for header in ["t=", "0", "-5", "t=1700000003", "1699999900", "NaN", "inf", "1e400", "soon", "t=t=1700000001"] {
            assert_eq!(waited_ms(header), None, "{header}");
        }
    }
}

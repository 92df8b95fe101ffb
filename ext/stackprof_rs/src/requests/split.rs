//! Where an open request's time has gone so far, for its `Server-Timing` header.

use magnus::Ruby;

use super::ending::used_of;
use super::open;
use super::spans::Kind;
use crate::platform::clock;
use crate::sampler::calls;

/// Nanoseconds by name, and the count of queries. `None` is for what was not measured.
pub fn split(ruby: &Ruby, number: u64) -> Option<[(&'static str, Option<u64>); 7]> {
    let (mut open, now) = (open::lock(), clock::monotonic());
    let request = open.get(number)?;
    let (queries, spans) = (request.queries(request.session.as_ref()), &request.buffers.spans);
    let in_queries = spans.ended().iter().filter(|span| span.kind == Kind::Query).map(|it| it.end_ns - it.start_ns);
    let database_ns = queries.filter(|_| spans.dropped().queries == 0).map(|_| in_queries.sum());
    let (scope, wall_ns, queued_ns) = (request.scope, now.saturating_sub(request.began.at), request.queued_ns);
    drop(open);
    let used = calls::used_so_far(ruby, scope, number, now).map(used_of);
    Some([
        ("total", Some(wall_ns)),
        ("cpu", used.map(|used| used.cpu_ns)),
        ("gc", used.map(|used| used.gc_ns)),
        ("gvl", used.and_then(|used| used.gvl_wait_ns)),
        ("db", database_ns),
        ("queue", queued_ns),
        ("queries", queries),
    ])
}

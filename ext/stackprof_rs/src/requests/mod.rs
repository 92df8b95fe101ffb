//! Requests and jobs, from their start to the last byte of their body. All but `in_flight` and part of `hanging`
//! needs the GVL.
//!
//! A fast one runs no Ruby code of ours and leaves no object behind:
//!
//! 1. `begin` gives it a number, and tells the sampler. Its samples carry that number.
//! 2. `events` notes its queries and views, and the controller that it reaches.
//! 3. `answer` names its endpoint, when the app returns.
//! 4. `finish` adds its clocks to that endpoint's sums, when the server is done with the response. Only a slow one
//!    goes on to Ruby.

mod allowance;
mod beginning;
mod ending;
mod endpoint_names;
mod endpoints;
mod env;
pub mod events;
mod hanging;
mod in_flight;
mod open;
mod queue_time;
mod request;
mod slow;
mod spans;
mod split;
mod tracker;
mod watched;

pub use beginning::{Outer, Start, Subject, Way, begin, enter, way_of};
pub use ending::{abandon, abandon_current, answer, cut_short, finish, leave_stream, overdue};
pub use endpoints::Endpoints;
pub use env::{asks_for_profile, callbacks_after_response};
pub use hanging::{capture_hanging, restart_silence};
#[cfg(feature = "linux")]
pub use in_flight::{InFlight, in_flight};
pub use open::{current_endpoint, forget_scope, install, is_in_request, is_unrecorded, keep, set_threshold};
pub use slow::{Progress, Slow};
pub use spans::Span;
pub use split::split;
pub use tracker::{Rules, Session, Tracker};
pub use watched::{listen_for_watches, watched_spans};

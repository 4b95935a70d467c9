//! The clocks that `Instant` does not cover.

use std::time::Duration;

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

/// Seconds since 1970. The clock may be stepped, so this is for people, never for deadlines.
pub fn unix_time() -> i64 {
    time::OffsetDateTime::now_utc().unix_timestamp()
}

/// CPU time used so far by this process and the children that it has reaped.
pub fn cpu_time() -> Duration {
    [UsageWho::RUSAGE_SELF, UsageWho::RUSAGE_CHILDREN]
        .into_iter()
        .filter_map(|who| getrusage(who).ok())
        .map(|usage| (usage.user_time() + usage.system_time()).num_microseconds())
        .map(|micros| Duration::from_micros(micros.unsigned_abs()))
        .sum()
}

//! The clocks that `Instant` does not cover.

use std::cell::RefCell;
use std::time::Duration;

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::signal::kill;
use nix::sys::time::TimeValLike;
use nix::time::{ClockId, clock_gettime};
use nix::unistd::Pid;

thread_local! {
    /// What lasting children have used, which the kernel adds to ours only when they are reaped.
    static UNREAPED: RefCell<Vec<(Pid, Duration)>> = const { RefCell::new(Vec::new()) };
}

/// Seconds since 1970. The clock may be stepped, so this is for people, never for deadlines.
pub fn unix_time() -> i64 {
    time::OffsetDateTime::now_utc().unix_timestamp()
}

/// CPU time used so far by this process, its helpers, and the children that it has reaped.
pub fn cpu_time() -> Duration {
    let helpers = UNREAPED.with_borrow_mut(|helpers| {
        forget_reaped(helpers);
        helpers.iter().map(|(_, used)| used).sum()
    });
    own_cpu_time().saturating_add(helpers)
}

pub(super) fn note_cpu_time(helper: Pid, used: Duration) {
    UNREAPED.with_borrow_mut(|helpers| {
        helpers.retain(|(pid, _)| *pid != helper);
        forget_reaped(helpers);
        helpers.push((helper, used));
    });
}

fn forget_reaped(helpers: &mut Vec<(Pid, Duration)>) {
    helpers.retain(|(pid, _)| kill(*pid, None).is_ok());
}

pub(super) fn own_cpu_time() -> Duration {
    [UsageWho::RUSAGE_SELF, UsageWho::RUSAGE_CHILDREN]
        .into_iter()
        .filter_map(|who| getrusage(who).ok())
        .map(|usage| (usage.user_time() + usage.system_time()).num_microseconds())
        .map(|micros| Duration::from_micros(micros.unsigned_abs()))
        .sum()
}

/// When the kernel started, in seconds since 1970.
pub fn boot_time() -> i64 {
    let uptime = clock_gettime(ClockId::CLOCK_BOOTTIME).map_or(Duration::ZERO, Duration::from);
    unix_time().saturating_sub_unsigned(uptime.as_secs())
}

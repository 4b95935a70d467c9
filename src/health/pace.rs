//! The pauses between checks.

use std::time::Duration;

/// While readiness is awaited, the pause is this fraction of the wait so far, within bounds...
const WAIT_PER_PAUSE: u32 = 25;
pub const SHORTEST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// ...but long enough for the checks to stay under a tenth of a core, as far as that leaves a
/// costly check several tries within the default `TimeoutStartSec=`.
const PAUSE_PER_CPU_TIME: u32 = 12;
const LONGEST_THRIFTY_PAUSE: Duration = Duration::from_secs(15);

/// The pauses once a service is ready: after a pass, and after a failure.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pace {
    pub interval: Duration,
    pub retry: Duration,
}

/// The pause after a check that used `cpu_time`, when readiness has been awaited this long.
pub fn for_readiness(waited: Duration, cpu_time: Duration) -> Duration {
    let prompt = (waited / WAIT_PER_PAUSE).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
    let thrifty = (cpu_time * PAUSE_PER_CPU_TIME).min(LONGEST_THRIFTY_PAUSE);
    prompt.max(thrifty)
}

//! How long checks may take. Each question to systemd costs a process, so it is put only when
//! needed, and once for all checks.

use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::Item;
use crate::boot::platform::system::{self, Manager};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5 * 60);
/// Kept back from the unit's own time-out for the hook, telemetry and the loader.
const TIME_TO_RECOVER: Duration = Duration::from_secs(60);
const JOBS_STAY_FRESH: Duration = Duration::from_secs(1);

pub struct Clock {
    started: Instant,
    in_unit: bool,
    unit_timeout: LazyLock<Option<Duration>>,
    manager: LazyLock<Manager>,
    jobs: Mutex<Option<Jobs>>,
}

/// A look at the manager's job queue.
#[derive(Clone, Copy)]
struct Jobs {
    seen_at: Instant,
    busy: bool,
    last_busy: Instant,
}

impl Clock {
    pub fn new(in_unit: bool) -> Self {
        Self {
            started: Instant::now(),
            in_unit,
            unit_timeout: LazyLock::new(system::start_timeout),
            manager: LazyLock::new(system::manager),
            jobs: Mutex::new(None),
        }
    }

    pub(super) fn deadline(&self, item: &Item, began: Instant) -> Instant {
        // Whoever asks for a long wait does not want it cut short by a default.
        let default = DEFAULT_TIMEOUT.max(item.wait + item.attempt_timeout.unwrap_or_default());
        match self.shared_time(item) {
            Some(shared) => self.started + shared,
            None => began + item.timeout.unwrap_or(default),
        }
    }

    /// Whether the checks before this one took so much of the unit's time that a time-out says
    /// nothing about it.
    pub(super) fn left_too_little(&self, item: &Item, began: Instant) -> bool {
        self.shared_time(item)
            .is_some_and(|shared| began - self.started > shared / 2)
    }

    /// What the unit's time-out leaves for all checks that have none of their own.
    fn shared_time(&self, item: &Item) -> Option<Duration> {
        let limit = (self.in_unit && item.timeout.is_none()).then(|| *self.unit_timeout)??;
        Some(limit - TIME_TO_RECOVER.min(limit / 2))
    }

    /// `Wait=` runs from the moment that no other unit is still starting.
    pub(super) fn may_retry(&self, item: &Item, began: Instant) -> bool {
        if item.wait.is_zero() || !self.in_unit || *self.manager != Manager::Starting {
            return false;
        }
        let jobs = self.jobs();
        jobs.busy || Instant::now() < began.max(jobs.last_busy) + item.wait
    }

    fn jobs(&self) -> Jobs {
        let mut jobs = self.jobs.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(fresh) = jobs.filter(|jobs| jobs.seen_at.elapsed() < JOBS_STAY_FRESH) {
            return fresh;
        }
        let busy = system::other_units_are_starting();
        let seen_at = Instant::now();
        let last_busy = match *jobs {
            // It stayed busy until some time before this look.
            Some(earlier) if earlier.busy => seen_at,
            Some(earlier) => earlier.last_busy,
            None => self.started,
        };
        *jobs.insert(Jobs {
            seen_at,
            busy,
            last_busy,
        })
    }
}

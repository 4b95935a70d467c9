//! How long checks may take. Each question to systemd costs a process, so it is put only when
//! needed, and once for all checks.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{LazyLock, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use super::item::Item;
use crate::boot::platform::system::{self, Manager};
use crate::sys::{signals, wait};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5 * 60);
/// The default time-out stands still while a unit or the check's subject is starting, but not for ever.
const LONGEST_STANDSTILL: Duration = Duration::from_secs(60 * 60);
/// A unit that times out and is restarted always has a start job, so its later ones do not count.
const MOST_STARTS: usize = 2;
/// Kept back from the unit's own time-out for the hook, telemetry and the loader.
const TIME_TO_RECOVER: Duration = Duration::from_secs(60);
/// What is left to the checks that are running when the boot has failed.
const AFTER_FAILURE: Duration = Duration::from_secs(5);

/// How often a running check looks at its deadline, which moves.
const TICK: Duration = Duration::from_millis(250);
const JOBS_STAY_FRESH: Duration = Duration::from_secs(1);
/// A check that is merely slow costs a look at the job queue only from then on, and that often.
const SLOW: Duration = Duration::from_secs(30);
const JOBS_STAY_FRESH_WHEN_SLOW: Duration = Duration::from_secs(5);

/// What all checks share.
pub struct Clock {
    started: Instant,
    in_unit: bool,
    failed_at: OnceLock<Instant>,
    unit_timeout: LazyLock<Option<Duration>>,
    manager: LazyLock<Manager>,
    jobs: Mutex<Option<Jobs>>,
    /// The IDs of the start jobs that each unit has been seen with.
    starts: Mutex<BTreeMap<String, BTreeSet<String>>>,
    /// For how long other units have been seen starting, in all.
    busy_millis: AtomicU64,
}

/// A look at the manager's job queue.
#[derive(Clone, Copy)]
struct Jobs {
    seen_at: Instant,
    busy: bool,
    last_busy: Instant,
}

/// The time of one check.
pub struct Timer<'a> {
    clock: &'a Clock,
    item: &'a Item,
    pub began: Instant,
    busy_before: Duration,
    /// When the check's subject last said that it was on its way up.
    last_starting: Cell<Instant>,
}

impl Clock {
    pub fn new(in_unit: bool) -> Self {
        Self {
            started: Instant::now(),
            in_unit,
            failed_at: OnceLock::new(),
            unit_timeout: LazyLock::new(system::start_timeout),
            manager: LazyLock::new(system::manager),
            jobs: Mutex::new(None),
            starts: Mutex::default(),
            busy_millis: AtomicU64::new(0),
        }
    }

    pub fn start<'a>(&'a self, item: &'a Item) -> Timer<'a> {
        let began = Instant::now();
        Timer {
            clock: self,
            item,
            began,
            last_starting: Cell::new(began),
            busy_before: self.busy_time(),
        }
    }

    /// The verdict is certain, and the machine is waiting for it. An admin, though, who runs the
    /// checks by hand wants all their results.
    pub fn fail_boot(&self) {
        if self.in_unit {
            self.failed_at.get_or_init(Instant::now);
        }
    }

    pub fn boot_has_failed(&self) -> bool {
        self.failed_at.get().is_some()
    }

    fn is_starting_up(&self) -> bool {
        self.in_unit && *self.manager == Manager::Starting
    }

    fn busy_time(&self) -> Duration {
        Duration::from_millis(self.busy_millis.load(Ordering::Relaxed))
    }

    fn other_units_are_starting(&self) -> bool {
        let mut starts = self.starts.lock().unwrap_or_else(PoisonError::into_inner);
        let mut any = false;
        for (unit, job) in system::starting_units() {
            let jobs = starts.entry(unit).or_default();
            jobs.insert(job);
            any |= jobs.len() <= MOST_STARTS;
        }
        any
    }

    fn jobs(&self, stay_fresh: Duration) -> Jobs {
        let mut jobs = self.jobs.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(fresh) = jobs.filter(|jobs| jobs.seen_at.elapsed() < stay_fresh) {
            return fresh;
        }
        let busy = self.other_units_are_starting();
        let seen_at = Instant::now();
        let earlier = jobs.unwrap_or(Jobs {
            seen_at: self.started,
            busy,
            last_busy: self.started,
        });
        let mut last_busy = earlier.last_busy;
        // It stayed busy until some time before this look.
        if earlier.busy {
            let millis = (seen_at - earlier.seen_at).as_millis() as u64;
            self.busy_millis.fetch_add(millis, Ordering::Relaxed);
            last_busy = seen_at;
        }
        *jobs.insert(Jobs {
            seen_at,
            busy,
            last_busy,
        })
    }
}

impl Timer<'_> {
    /// When to ask again. It is in the past once the time is up.
    pub fn next_look(&self) -> Instant {
        let tick = match self.clock.failed_at.get() {
            Some(_) if self.is_cut_short() => return self.began,
            Some(failed_at) => (*failed_at + AFTER_FAILURE).min(Instant::now() + TICK),
            None => Instant::now() + TICK,
        };
        // Healthy checks are over at once, and need not ask systemd for the unit's time-out.
        if self.item.timeout.is_none() && self.clock.started.elapsed() < TICK {
            return tick;
        }
        self.deadline().min(tick)
    }

    pub fn is_up(&self) -> bool {
        let now = Instant::now();
        self.next_look() <= now
    }

    /// Whether another check has failed the boot, and the time for the rest is over.
    pub fn is_cut_short(&self) -> bool {
        (self.clock.failed_at.get()).is_some_and(|at| at.elapsed() >= AFTER_FAILURE)
    }

    /// Whether the checks before this one took so much of the unit's time that a time-out says
    /// nothing about it.
    pub fn had_too_little(&self) -> bool {
        self.shared_time()
            .is_some_and(|shared| self.began - self.clock.started > shared / 2)
    }

    /// A database may still be recovering long after its unit has turned active.
    pub fn subject_is_starting(&self) {
        self.last_starting.set(Instant::now());
    }

    /// `Wait=` runs from the moment that neither the subject nor another unit is still starting.
    pub fn may_retry(&self) -> bool {
        if self.item.wait.is_zero() || !self.clock.is_starting_up() {
            return false;
        }
        let jobs = self.clock.jobs(JOBS_STAY_FRESH);
        jobs.busy || Instant::now() < self.last_starting.get().max(jobs.last_busy) + self.item.wait
    }

    /// Returns whether there is still a point in going on.
    pub fn sleep(&self, span: Duration) -> bool {
        let end = Instant::now() + span;
        while !(self.is_up() || self.clock.boot_has_failed() || signals::told_to_stop()) {
            if Instant::now() >= end {
                return true;
            }
            wait::until(self.next_look().min(end));
        }
        false
    }

    /// A job may never end, so this leaves the check half of its time.
    pub fn wait_for_other_units(&self) {
        let limit = self.item.timeout.or_else(|| self.shared_time());
        let give_up = self.began + limit.map_or(DEFAULT_TIMEOUT, |limit| limit / 2);
        while Instant::now() < give_up
            && self.clock.is_starting_up()
            && self.clock.jobs(JOBS_STAY_FRESH).busy
            && self.sleep(TICK)
        {}
    }

    fn deadline(&self) -> Instant {
        let Self { clock, item, .. } = self;
        if let Some(timeout) = item.timeout {
            return self.began + timeout;
        }
        if let Some(shared) = self.shared_time() {
            return clock.started + shared;
        }
        if self.began.elapsed() >= SLOW && clock.is_starting_up() {
            clock.jobs(JOBS_STAY_FRESH_WHEN_SLOW);
        }
        // Whoever asks for a long wait does not want it cut short by a default.
        let timeout = DEFAULT_TIMEOUT.max(item.wait + item.attempt_timeout.unwrap_or_default());
        let standstill =
            (clock.busy_time() - self.busy_before).max(self.last_starting.get() - self.began);
        self.began + timeout + LONGEST_STANDSTILL.min(standstill)
    }

    /// What the unit's time-out leaves for all checks that have none of their own.
    fn shared_time(&self) -> Option<Duration> {
        let applies = self.clock.in_unit && self.item.timeout.is_none();
        let limit = applies.then(|| *self.clock.unit_timeout)??;
        Some(limit - TIME_TO_RECOVER.min(limit / 2))
    }
}

//! A running service's health: when to check it, and what the results add up to.
//!
//! Pure: results and the time come in. `sd-healthcheck` and `health-watch` act on the answers.

use std::time::{Duration, Instant};

mod pace;
pub mod status;

pub use pace::Pace;
use pace::SHORTEST_PAUSE;
use status::Trouble;

#[derive(Clone, Copy)]
pub struct Rules {
    /// Without it, checks end once the service is ready.
    pub pace: Option<Pace>,
    /// The check whose pass means "ready".
    pub gate: Role,
    /// Failures in a row that make the service unhealthy.
    pub retries: u32,
    /// When failures begin to count though the service was never ready.
    pub start_period: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Ordinary,
    Ready,
}

impl Role {
    pub const ALL: [Self; 2] = [Self::Ordinary, Self::Ready];
}

/// A check's result.
pub struct Checked {
    pub role: Role,
    pub failure: Option<String>,
    /// What the check cost. It matters only while [`Monitor::awaits_readiness`].
    pub cpu_time: Duration,
    pub unix_time: i64,
}

/// What a result meant.
#[derive(Clone, Copy, Default)]
pub struct Progress {
    pub became_ready: bool,
    /// The service's own check has passed, or its start has ended.
    pub is_alive: bool,
    /// It failed, and the start is no excuse.
    pub counts_as_failure: bool,
    /// How to log the status, if that is news.
    pub news: Option<log::Level>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    Starting { since: Instant },
    Running,
    Reloading { since: Instant },
    Stopping,
}

#[derive(Clone, Copy)]
enum Schedule {
    Off,
    Due(Instant),
    Running { since: Instant },
}

#[derive(Clone)]
pub struct Monitor {
    rules: Rules,
    phase: Phase,
    /// By role.
    schedules: [Schedule; 2],
    troubles: [Option<Trouble>; 2],
}

impl Monitor {
    pub fn new(rules: Rules, now: Instant) -> Self {
        let mut schedules = [Schedule::Off; 2];
        schedules[rules.gate as usize] = Schedule::Due(now);
        Self {
            rules,
            phase: Phase::Starting { since: now },
            schedules,
            troubles: [None, None],
        }
    }

    pub fn phase(&self) -> Phase {
        self.phase
    }

    pub fn is_starting(&self) -> bool {
        matches!(self.phase, Phase::Starting { .. })
    }

    pub fn awaits_readiness(&self) -> bool {
        self.awaiting(self.rules.gate).is_some()
    }

    /// The present run of failures.
    pub fn trouble(&self) -> Option<&Trouble> {
        self.troubles.iter().flatten().next()
    }

    pub fn is_unhealthy(&self) -> bool {
        (self.trouble()).is_some_and(|trouble| trouble.failures >= self.rules.retries)
    }

    pub fn status(&self) -> String {
        status::describe(self)
    }

    pub fn next_check(&self) -> Option<Instant> {
        let due = |schedule: &Schedule| match schedule {
            Schedule::Due(at) => Some(*at),
            Schedule::Off | Schedule::Running { .. } => None,
        };
        self.schedules.iter().filter_map(due).min()
    }

    /// Whether this check is due. If so, the caller owes its result.
    pub fn begin_if_due(&mut self, role: Role, now: Instant) -> bool {
        let schedule = &mut self.schedules[role as usize];
        let is_due = matches!(schedule, Schedule::Due(at) if *at <= now);
        if is_due {
            *schedule = Schedule::Running { since: now };
        }
        is_due
    }

    /// Awaits readiness again. Returns false for a service that has not started, or is stopping.
    pub fn reload(&mut self, now: Instant) -> bool {
        if !matches!(self.phase, Phase::Running | Phase::Reloading { .. }) {
            return false;
        }
        self.phase = Phase::Reloading { since: now };
        let schedule = &mut self.schedules[self.rules.gate as usize];
        *schedule = match *schedule {
            Schedule::Off => Schedule::Due(now + SHORTEST_PAUSE),
            Schedule::Due(at) => Schedule::Due(at.min(now + SHORTEST_PAUSE)),
            running @ Schedule::Running { .. } => running,
        };
        true
    }

    pub fn stop(&mut self) {
        self.phase = Phase::Stopping;
        self.schedules = [Schedule::Off; 2];
    }

    /// Whether a failure now would count.
    pub fn counts_failures(&self, now: Instant) -> bool {
        match self.phase {
            Phase::Starting { since } => {
                (self.rules.start_period).is_some_and(|it| now - since >= it)
            }
            Phase::Running | Phase::Reloading { .. } | Phase::Stopping => true,
        }
    }

    /// In place of a result: the failure says nothing about the service. It ends a run of
    /// failures that has not reached its verdict.
    pub fn excuse(&mut self, role: Role, now: Instant) {
        if !self.is_unhealthy() {
            self.troubles[role as usize] = None;
        }
        self.schedule(role, false, Duration::ZERO, now);
    }

    pub fn checked(&mut self, checked: Checked, now: Instant) -> Progress {
        let Checked {
            role,
            failure,
            cpu_time,
            unix_time,
        } = checked;
        let Schedule::Running { since: began } = self.schedules[role as usize] else {
            return Progress::default();
        };
        let (passed, was_starting) = (failure.is_none(), self.is_starting());
        let counts_as_failure = !passed && self.counts_failures(now);

        let retries = self.rules.retries;
        let standing =
            |trouble: &Option<Trouble>| trouble.as_ref().map(|it| it.failures >= retries);
        let trouble = &mut self.troubles[role as usize];
        let before = standing(trouble);
        *trouble = failure.map(|reason| Trouble {
            since: trouble.as_ref().map_or(unix_time, |it| it.since),
            failures: (trouble.as_ref().map_or(0, |it| it.failures))
                .saturating_add(counts_as_failure.into()),
            reason,
        });
        let after = standing(trouble);

        // A check that began before the reload says nothing about it.
        let became_ready = passed && self.awaiting(role).is_some_and(|since| began >= since);
        if became_ready {
            self.phase = Phase::Running;
        }
        self.schedule(role, passed, cpu_time, now);
        if let (true, Some(pace)) = (became_ready && was_starting, self.rules.pace) {
            self.schedules[Role::Ordinary as usize] = Schedule::Due(now + pace.interval);
        }
        Progress {
            became_ready,
            is_alive: passed && (role == Role::Ordinary || was_starting),
            counts_as_failure,
            news: (before != after || became_ready).then_some(match after {
                Some(true) => log::Level::Warn,
                _ => log::Level::Info,
            }),
        }
    }

    /// Since when readiness has hung on this check, if it does.
    fn awaiting(&self, role: Role) -> Option<Instant> {
        match self.phase {
            Phase::Starting { since } | Phase::Reloading { since } => {
                (role == self.rules.gate).then_some(since)
            }
            Phase::Running | Phase::Stopping => None,
        }
    }

    fn schedule(&mut self, role: Role, passed: bool, cpu_time: Duration, now: Instant) {
        let counts = self.counts_failures(now);
        // Past its start period, a service is checked like any other that fails.
        let for_readiness = (self.awaiting(role))
            .filter(|_| !(counts && self.is_starting()))
            .map(|since| pace::for_readiness(now - since, cpu_time));
        let for_health = (self.rules.pace)
            .filter(|_| role == Role::Ordinary && counts)
            .map(|pace| if passed { pace.interval } else { pace.retry });
        let pause = for_readiness.into_iter().chain(for_health).min();
        self.schedules[role as usize] = pause.map_or(Schedule::Off, |it| Schedule::Due(now + it));
    }
}

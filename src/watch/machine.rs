//! When a watched service is restarted. Pure: results and the time come in, the record changes.

use std::time::{Duration, Instant};

use super::record::{Backoff, History, KEPT_RESTARTS, Record, Restart};
use super::settings::Policy;
use crate::health::{Checked, Monitor, Pace, Role, Rules};
use crate::text;

const LONGEST_BACKOFF: Duration = Duration::from_secs(60 * 60);
/// Health has lasted after this many times `Interval=` × `Retries=`: 10 minutes by default.
const LASTING: u32 = 20;
/// After this long, a service that says it is still loading counts as unhealthy.
const LONGEST_RECOVERY: Duration = Duration::from_secs(60 * 60);

#[derive(Clone, Copy)]
pub struct Now {
    pub instant: Instant,
    /// The same moment, in a form that can be stored.
    pub monotonic: Duration,
    pub unix_time: i64,
}

/// One run of the service, under one revision of the settings.
pub struct Run {
    pub invocation: String,
    pub revision: String,
    /// How long ago it became active.
    pub age: Duration,
    /// The unit's own `Restart=` began it.
    pub follows_an_exit: bool,
}

/// What a failure is put down to. A restart can mend only the first.
#[derive(Clone, Copy, PartialEq)]
pub enum Blame {
    Service,
    /// It did not get as far as the service.
    Check,
    /// The service answers that it is loading its data, which a restart would begin anew.
    Recovery,
}

pub struct Observation {
    pub failure: Option<String>,
    pub blame: Blame,
    pub cpu_time: Duration,
    pub is_paused: bool,
}

/// What the watcher must do after a check, besides publishing the record.
#[derive(Debug, Default, PartialEq)]
pub struct Orders {
    pub log_status: Option<log::Level>,
    pub on_change: bool,
    pub restart: bool,
}

pub struct Machine {
    pub monitor: Monitor,
    pub record: Record,
    policy: Policy,
    run: Run,
    /// Failures in a row that are the service's own.
    failures: u32,
    /// When this watcher first saw the present health.
    health_since: Option<Now>,
    /// When the service first said that it is loading, since its last pass.
    recovering_since: Option<Duration>,
    /// Why the last restart that we asked for was not made.
    refusal: Option<String>,
}

impl Machine {
    pub fn new(policy: Policy, run: Run, mut record: Record, now: Now) -> Self {
        let has_passed = record.passed_in == run.invocation;
        let start_period = match has_passed {
            true => Duration::ZERO,
            false => policy.start_period.saturating_sub(run.age),
        };
        // An unhealthy service stays so through its restarts, until it passes.
        // One that exits before it passes is still at the same start.
        let is_same_start = run.follows_an_exit && record.is_healthy.is_none() && record.since != 0;
        if !has_passed && !is_same_start && record.is_healthy != Some(false) {
            (record.is_healthy, record.since, record.reason) = (None, now.unix_time, None);
        }
        record.not_restarted = None;
        Self {
            monitor: monitor(policy, start_period, now),
            record,
            policy,
            run,
            failures: 0,
            health_since: None,
            recovering_since: None,
            refusal: None,
        }
    }

    /// The machine has slept. Its services need time again, as after a start.
    pub fn resume(&mut self, now: Now) {
        self.monitor = monitor(self.policy, self.policy.start_period, now);
        self.failures = 0;
        self.health_since = None;
    }

    /// In place of a result, for a failure that says nothing about the service.
    pub fn excuse(&mut self, now: Now) {
        self.monitor.excuse(Role::Ordinary, now.instant);
        self.failures = 0;
    }

    pub fn checked(&mut self, seen: Observation, now: Now) -> Orders {
        let passed = seen.failure.is_none();
        if seen.blame == Blame::Recovery {
            let since = *self.recovering_since.get_or_insert(now.monotonic);
            if now.monotonic - since < LONGEST_RECOVERY && self.monitor.counts_failures(now.instant)
            {
                self.excuse(now);
                self.record.reason = seen.failure;
                return Orders::default();
            }
        }
        let checked = Checked {
            role: Role::Ordinary,
            failure: seen.failure.clone(),
            cpu_time: seen.cpu_time,
            unix_time: now.unix_time,
        };
        let progress = self.monitor.checked(checked, now.instant);
        self.failures = match progress.counts_as_failure && seen.blame == Blame::Service {
            true => self.failures.saturating_add(1),
            false => 0,
        };
        self.record.reason.clone_from(&seen.failure);
        let mut orders = Orders {
            log_status: progress.news,
            ..Orders::default()
        };
        if !passed && !self.monitor.is_unhealthy() && !self.keeps_exiting(now) {
            return orders;
        }

        if self.record.is_healthy != Some(passed) {
            // A start that goes well is no change.
            orders.on_change = !passed || self.record.is_healthy.is_some();
            self.record.is_healthy = Some(passed);
            self.record.since = self.monitor.trouble().map_or(now.unix_time, |it| it.since);
            self.health_since = None;
        }
        let health_since = *self.health_since.get_or_insert(now);
        if passed {
            self.passed(now.monotonic - health_since.monotonic);
        } else {
            let objection = self.objection(&seen, health_since, now);
            orders.restart = objection.is_none();
            self.record.not_restarted = objection;
        }
        orders
    }

    /// Puts a restart on record, before it is asked for.
    pub fn restarting(&mut self, now: Now) {
        let restarts = self.record.backoff.map_or(0, |it| it.restarts);
        self.record.backoff = Some(Backoff {
            restarts: restarts.saturating_add(1),
            at: now.monotonic,
        });
        let history = &mut self.record.history;
        history.restart_count += 1;
        history.restarts.push(Restart {
            time: now.unix_time,
            reason: self.record.reason.clone().unwrap_or_default(),
        });
        (history.restarts).drain(..history.restarts.len().saturating_sub(KEPT_RESTARTS));
        self.health_since = None;
    }

    /// Takes a restart off the list again. The back-off stays, and spaces out the next tries.
    pub fn refused(&mut self, earlier: History, refusal: String) {
        self.record.history = earlier;
        self.record.not_restarted = Some(refusal.clone());
        self.refusal = Some(refusal);
    }

    /// Whether short runs with no pass add up to the start period.
    fn keeps_exiting(&self, now: Now) -> bool {
        let waited =
            Duration::from_secs((now.unix_time - self.record.since).try_into().unwrap_or(0));
        self.run.follows_an_exit
            && self.record.is_healthy.is_none()
            && waited > self.policy.start_period.max(self.detection_time())
    }

    fn passed(&mut self, healthy_for: Duration) {
        (self.recovering_since, self.refusal) = (None, None);
        self.record.not_restarted = None;
        self.record.passed_in.clone_from(&self.run.invocation);
        if !self.has_ever_passed() {
            self.record.history.passed_with = Some(self.run.revision.clone());
        }
        let lasting = self.detection_time().saturating_mul(LASTING);
        if healthy_for >= lasting.min(LONGEST_BACKOFF) {
            self.record.backoff = None;
        }
    }

    fn has_ever_passed(&self) -> bool {
        self.record.history.passed_with.as_ref() == Some(&self.run.revision)
    }

    fn detection_time(&self) -> Duration {
        self.policy.interval.saturating_mul(self.policy.retries)
    }

    /// Why an unhealthy service is not to be restarted now.
    fn objection(&self, seen: &Observation, unhealthy_since: Now, now: Now) -> Option<String> {
        let objection = if !self.policy.restarts {
            "Action=report"
        } else if seen.is_paused {
            "the watch is paused"
        } else if !self.has_ever_passed() {
            "the check has never passed"
        } else if seen.blame == Blame::Check {
            "the check cannot be run"
        } else if seen.blame == Blame::Recovery {
            "the service is loading its data"
        } else if self.failures < self.policy.retries {
            "too few failures in a row count against it"
        } else {
            return self.backing_off(unhealthy_since, now);
        };
        Some(objection.to_owned())
    }

    fn backing_off(&self, unhealthy_since: Now, now: Now) -> Option<String> {
        let Backoff { restarts, at } = self.record.backoff?;
        let doubled = (self.detection_time()).saturating_mul(2_u32.saturating_pow(restarts));
        let longest = at
            .saturating_add(LONGEST_BACKOFF)
            .saturating_sub(unhealthy_since.monotonic);
        let wait = doubled.min(longest);
        (now.monotonic < unhealthy_since.monotonic + wait).then(|| {
            let due = text::timestamp(unhealthy_since.unix_time + wait.as_secs() as i64);
            let why = (self.refusal.as_deref()).unwrap_or("the last restart did not help for long");
            format!("{why}; the next restart is due at {due}")
        })
    }
}

fn monitor(policy: Policy, start_period: Duration, now: Now) -> Monitor {
    let rules = Rules {
        pace: Some(Pace {
            interval: policy.interval,
            retry: policy.interval,
        }),
        gate: Role::Ordinary,
        retries: policy.retries,
        start_period: Some(start_period),
    };
    Monitor::new(rules, now.instant)
}

#[cfg(test)]
mod tests;

//! One check, with its retries and its time-out.

use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::{Item, Withheld};
use crate::boot::report::{CheckReport, Grade};
use crate::boot::system::{self, Manager};
use crate::check::{Check, Failure, Finished, Runner};
use crate::duration;
use crate::sys::wait;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5 * 60);
/// Kept back from the unit's own time-out for the hook, telemetry and the loader.
const TIME_TO_RECOVER: Duration = Duration::from_secs(60);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
const JOBS_STAY_FRESH: Duration = Duration::from_secs(1);

/// What the checks know about time. Each question to systemd costs a process, so it is put
/// only when needed, and once for all checks.
pub struct Clock {
    started: Instant,
    unit_timeout: LazyLock<Option<Duration>>,
    is_start_up: LazyLock<bool>,
    /// When we last looked at the job queue, and when it was last busy.
    jobs: Mutex<Option<(Instant, Instant)>>,
}

impl Clock {
    pub fn new(in_unit: bool) -> Self {
        Self {
            started: Instant::now(),
            unit_timeout: LazyLock::new(if in_unit {
                system::start_timeout
            } else {
                || None
            }),
            is_start_up: LazyLock::new(if in_unit {
                || system::manager() == Manager::Starting
            } else {
                || false
            }),
            jobs: Mutex::new(None),
        }
    }

    fn deadline(&self, item: &Item, began: Instant) -> Instant {
        match item.timeout {
            Some(timeout) => began + timeout,
            None => match *self.unit_timeout {
                Some(limit) => self.started + (limit - TIME_TO_RECOVER.min(limit / 2)),
                // Whoever asks for a long wait does not want it cut short by a default.
                None => {
                    began
                        + DEFAULT_TIMEOUT
                            .max(item.wait + item.attempt_timeout.unwrap_or(LONGEST_PAUSE))
                }
            },
        }
    }

    /// `Wait=` runs from the moment that no other unit is still starting.
    fn may_retry(&self, item: &Item, began: Instant) -> bool {
        !item.wait.is_zero()
            && *self.is_start_up
            && Instant::now() < began.max(self.last_busy()) + item.wait
    }

    fn last_busy(&self) -> Instant {
        let mut jobs = self.jobs.lock().unwrap_or_else(PoisonError::into_inner);
        match *jobs {
            Some((looked, last_busy))
                if looked.elapsed() < JOBS_STAY_FRESH && looked != last_busy =>
            {
                last_busy
            }
            Some((looked, _)) if looked.elapsed() < JOBS_STAY_FRESH => Instant::now(),
            earlier => {
                let is_busy = system::other_units_are_starting();
                let now = Instant::now();
                let last_busy = if is_busy {
                    now
                } else {
                    earlier.map_or(self.started, |(_, last_busy)| last_busy)
                };
                *jobs = Some((now, last_busy));
                last_busy
            }
        }
    }
}

impl Item {
    pub(super) fn run(&self, clock: &Clock) -> CheckReport {
        let began = Instant::now();
        let (grade, reason, output) = match &self.check {
            Err(Withheld::NeedsRoot) => {
                (Grade::Skipped, Some("needs root".to_owned()), String::new())
            }
            Err(Withheld::BadSettings) => (
                Grade::Unknown,
                Some("its settings have a mistake".to_owned()),
                String::new(),
            ),
            Ok(check) => {
                let Finished { outcome, output } = self.attempt_until_settled(check, clock, began);
                let (grade, reason) = outcome
                    .err()
                    .map(|failure| self.grade(failure, began))
                    .unzip();
                (grade.unwrap_or(Grade::Passed), reason, output)
            }
        };
        CheckReport {
            name: self.name.clone(),
            source: self.source(),
            required: self.required,
            result: grade,
            reason,
            milliseconds: began.elapsed().as_millis() as u64,
            output,
        }
    }

    fn attempt_until_settled(&self, check: &Check, clock: &Clock, began: Instant) -> Finished {
        let mut runner = Runner::new(check.clone());
        let mut deadline = match (self.timeout, self.attempt_timeout) {
            (None, Some(brief)) if matches!(self.origin, super::Origin::Stock) => began + brief,
            _ => clock.deadline(self, began),
        };
        if deadline <= began {
            return Err(Failure::Trouble(
                "the unit's TimeoutStartSec= was used up".to_owned(),
            ))
            .into();
        }
        let mut pause = FIRST_PAUSE;
        let mut earlier: Option<Finished> = None;
        loop {
            let limit = self
                .attempt_timeout
                .map_or(deadline, |brief| deadline.min(Instant::now() + brief));
            let finished = runner.run(limit);
            match &finished.outcome {
                Ok(()) | Err(Failure::Interrupted) => return finished,
                // The attempt that the deadline cut short says less than the one before it.
                Err(Failure::TimedOut) if limit == deadline && earlier.is_some() => {
                    return earlier.unwrap_or(finished);
                }
                Err(failure) if self.slip(failure).is_some() => return finished,
                Err(_) => {}
            }
            deadline = clock.deadline(self, began);
            if Instant::now() + pause >= deadline || !clock.may_retry(self, began) {
                return finished;
            }
            wait::until(Instant::now() + pause);
            pause = LONGEST_PAUSE.min(pause * 2);
            earlier = Some(finished);
        }
    }

    fn grade(&self, failure: Failure, began: Instant) -> (Grade, String) {
        match (self.slip(&failure), failure) {
            (Some(slip), _) => (Grade::Unknown, slip),
            (None, failure @ (Failure::Trouble(_) | Failure::Interrupted)) => {
                (Grade::Unknown, failure.to_string())
            }
            (None, Failure::TimedOut) => {
                let tenths = began.elapsed().as_millis() as u64 / 100;
                (
                    Grade::Failed,
                    format!(
                        "timed out after {}",
                        duration::format(Duration::from_millis(tenths * 100))
                    ),
                )
            }
            (None, failure) => (Grade::Failed, failure.to_string()),
        }
    }
}
